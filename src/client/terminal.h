#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace giveway::client {

/// Whether a person is at this stream, and it understands escape sequences.
bool is_terminal(std::FILE* stream);

/// Makes others' text safe to print: each control character but newline and tab becomes U+FFFD, as do bidirectional
/// overrides. CR is dropped.
std::string printable(std::string_view text);
/// The same, with spaces for newlines and tabs.
std::string printable_line(std::string_view text);

/// Progress on stderr: a bar redrawn in place on a terminal, and otherwise a plain line for each tenth.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(double fraction, std::string_view detail);
  /// Makes room for other output. The next update draws the bar again.
  void clear() noexcept;

 private:
  bool on_terminal_ = is_terminal(stderr);
  std::string drawn_;
  int next_tenth_ = 0;
};

}  // namespace giveway::client
