#include "data/line_reader.h"

namespace giveway::data {

rust::Box<bridge::Stream> open_stream(const Path& path) {
  try {
    return bridge::open_stream(text::bridge_bytes(path.native()), kLargestUpload);
  } catch (const rust::Error& error) {
    fail("The file cannot be opened: {}.", error.what());
  }
}

bool LineReader::refill() {
  constexpr std::size_t kBlock = 64 << 10;
  buffer_.resize(kBlock);
  next_ = 0;
  try {
    buffer_.resize(stream_->fill({reinterpret_cast<std::uint8_t*>(buffer_.data()), kBlock}));
  } catch (const rust::Error& error) {
    refuse("The file cannot be read: {}.", error.what());
  }
  return !buffer_.empty();
}

void LineReader::skip(std::string_view bytes) {
  while (peek() != kEnd && bytes.find(static_cast<char>(peek())) != std::string_view::npos) get();
}

std::string LineReader::rest_of_line() {
  std::string text;
  while (peek() != kEnd && peek() != '\n' && peek() != '\r') {
    text += static_cast<char>(get());
    if (text.size() > kLargestRow) refuse_large_row();
  }
  return text;
}

std::string_view LineReader::next_block() {
  if (peek() == kEnd) return {};
  return std::string_view(buffer_).substr(std::exchange(next_, buffer_.size()));
}

std::vector<std::string> LineReader::left_out() const {
  std::vector<std::string> facts;
  for (const rust::String& fact : stream_->left_out()) facts.emplace_back(fact);
  return facts;
}

}  // namespace giveway::data
