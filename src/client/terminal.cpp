#include "client/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/strings.h"

namespace giveway::client {
namespace {

constexpr int kBarCells = 20;
constexpr const char* kEraseLine = "\r\x1b[K";

/// The bytes of the control character that `text` starts with, in UTF-8, or 0.
std::size_t control_length(std::string_view text) {
  const auto byte_within = [text](std::size_t at, unsigned char least, unsigned char most) {
    return at < text.size() && static_cast<unsigned char>(text[at]) >= least &&
           static_cast<unsigned char>(text[at]) <= most;
  };
  if (text.front() == '\n' || text.front() == '\t') return 0;
  if (byte_within(0, 0x00, 0x1F) || text.front() == '\x7F') return 1;
  if (text.starts_with('\xC2') && byte_within(1, 0x80, 0x9F)) return 2;  // U+0080 to U+009F
  // Bidirectional embeddings, overrides and isolates reorder the text around them.
  if (text.starts_with("\xE2\x80") && byte_within(2, 0xAA, 0xAE)) return 3;  // U+202A to U+202E
  if (text.starts_with("\xE2\x81") && byte_within(2, 0xA6, 0xA9)) return 3;  // U+2066 to U+2069
  return 0;
}

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return ::isatty(::fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string printable(std::string_view given) {
  const std::string kept = replace_all(given, "\r", "");  // First, since that may join the bytes of a control.
  std::string safe;
  for (std::string_view rest = kept; !rest.empty();) {
    const std::size_t control = control_length(rest);
    safe += control > 0 ? std::string_view("\uFFFD") : rest.substr(0, 1);
    rest.remove_prefix(std::max<std::size_t>(control, 1));
  }
  return safe;
}

std::string printable_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

void ProgressBar::update(double fraction, std::string_view detail) {
  const int percent = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100);
  if (!on_terminal_) {
    if (percent / 10 < next_tenth_) return;
    next_tenth_ = percent / 10 + 1;
    fmt::print(stderr, "{:3}%  {}\n", percent, printable_line(detail));
    return;
  }
  const std::string filled(percent * kBarCells / 100, '#');
  std::string line = fmt::format("[{:-<{}}] {:3}%  {}", filled, kBarCells, percent, printable_line(detail));
  // A line that wraps cannot be erased.
  line.resize(std::min(line.size(), terminal_columns() - 1));
  if (line == drawn_) return;
  fmt::print(stderr, "{}{}", kEraseLine, line);
  drawn_ = std::move(line);
}

void ProgressBar::clear() noexcept {
  if (!drawn_.empty()) std::fputs(kEraseLine, stderr);
  drawn_.clear();
}

}  // namespace giveway::client
