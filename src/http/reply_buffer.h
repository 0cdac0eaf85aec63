#pragma once

#include <deque>
#include <memory>
#include <string>

#include "base/file.h"
#include "http/allowance.h"

namespace giveway::http {

/// Bytes that wait for a client to read them, first in and first out. Past its first chunk they are in memory only
/// while the allowance of all replies has room, and else in a temporary file. One thread at a time.
class ReplyBuffer {
 public:
  static constexpr std::size_t kChunkBytes = 64 << 10;

  ReplyBuffer(const Allowance& memory, Path scratch) : lease_(memory), scratch_(std::move(scratch)) {}

  void append(std::string_view bytes);
  /// The whole of a file, which is read only as it is sent. The buffer must be empty, and nothing may follow.
  void append(std::shared_ptr<const File> file);
  /// Takes out the oldest bytes, up to a chunk of them.
  std::string take();

  std::uint64_t size() const { return bytes_in_memory_ + file_end_ - file_next_; }
  bool empty() const { return size() == 0; }

 private:
  /// Returns false if the allowance has no room for another chunk.
  bool add_chunk();

  Allowance::Lease lease_;  ///< For each chunk but the first.
  Path scratch_;
  std::deque<std::string> chunks_;
  std::uint64_t bytes_in_memory_ = 0;
  // What follows the chunks, if anything.
  std::shared_ptr<const File> file_;
  std::uint64_t file_next_ = 0;
  std::uint64_t file_end_ = 0;
};

}  // namespace giveway::http
