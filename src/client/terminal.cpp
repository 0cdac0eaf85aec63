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
  const std::string kept = replace_all(given, "\r", "");  // First, since that may join the two bytes of a control.
  const std::string_view text = kept;
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool c0 = (byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F;
    // U+0080 to U+009F, in UTF-8.
    const bool c1 = byte == 0xC2 && i + 1 < text.size() && (static_cast<unsigned char>(text[i + 1]) & 0xE0) == 0x80;
    safe += c0 || c1 ? std::string_view("\uFFFD") : text.substr(i, 1);
    if (c1) ++i;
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
