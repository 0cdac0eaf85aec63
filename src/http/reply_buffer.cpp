#include "http/reply_buffer.h"

#include <algorithm>

namespace giveway::http {

void ReplyBuffer::append(std::string_view bytes) {
  while (!bytes.empty() && !file_) {
    const bool has_room = !chunks_.empty() && chunks_.back().size() < kChunkBytes;
    if (!has_room && !add_chunk()) {
      file_ = std::make_shared<File>(File::temporary(scratch_, "reply-"));
      break;
    }
    const std::string_view piece = bytes.substr(0, kChunkBytes - chunks_.back().size());
    chunks_.back() += piece;
    bytes_in_memory_ += piece.size();
    bytes.remove_prefix(piece.size());
  }
  if (bytes.empty()) return;
  file_->append(bytes);
  file_end_ += bytes.size();
}

void ReplyBuffer::append(std::shared_ptr<const File> file) {
  file_end_ = file->size();
  file_ = std::move(file);
}

bool ReplyBuffer::add_chunk() {
  if (chunks_.empty()) {
    chunks_.emplace_back();
    return true;
  }
  if (!lease_.take(kChunkBytes)) return false;
  chunks_.emplace_back().reserve(kChunkBytes);
  return true;
}

std::string ReplyBuffer::take() {
  std::string bytes;
  if (!chunks_.empty()) {
    bytes = std::move(chunks_.front());
    chunks_.pop_front();
    bytes_in_memory_ -= bytes.size();
    if (!chunks_.empty()) lease_.give_back(kChunkBytes);
  } else if (file_) {
    bytes.resize(std::min<std::uint64_t>(kChunkBytes, file_end_ - file_next_));
    file_->read_at(file_next_, bytes.data(), bytes.size());
    file_next_ += bytes.size();
    if (file_next_ == file_end_) {
      file_.reset();
      file_next_ = file_end_ = 0;
    }
  }
  return bytes;
}

}  // namespace giveway::http
