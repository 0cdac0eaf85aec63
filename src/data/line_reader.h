#pragma once

#include <cstdint>
#include <fstream>
#include <string>

#include "base/error.h"
#include "base/file.h"

namespace giveway::data {

constexpr std::size_t kLargestRow = 32 << 20;

[[noreturn]] inline void refuse_large_row() { refuse("The row is larger than {} MiB.", kLargestRow >> 20); }

/// Reads a text file's bytes in order, and knows the physical line. A line ends in LF, CRLF or CR.
class LineReader {
 public:
  static constexpr int kEnd = std::char_traits<char>::eof();

  explicit LineReader(const Path& path) {
    if (!file_.open(path, std::ios::in | std::ios::binary)) fail("The uploaded file cannot be read.");
  }

  std::int64_t line() const { return line_; }
  std::uint64_t offset() const { return offset_; }
  int peek() { return file_.sgetc(); }
  int get() {
    const int byte = file_.sbumpc();
    ++offset_;
    if (byte == '\n' || (byte == '\r' && peek() != '\n')) ++line_;
    return byte;
  }
  /// Passes any of these bytes.
  void skip(std::string_view bytes) {
    while (peek() != kEnd && bytes.find(static_cast<char>(peek())) != std::string_view::npos) get();
  }
  /// Up to the line's end, which it leaves.
  std::string rest_of_line() {
    std::string text;
    while (peek() != kEnd && peek() != '\n' && peek() != '\r') {
      text += static_cast<char>(get());
      if (text.size() > kLargestRow) refuse_large_row();
    }
    return text;
  }

 private:
  std::filebuf file_;
  std::int64_t line_ = 1;
  std::uint64_t offset_ = 0;
};

}  // namespace giveway::data
