#include "chat/reply.h"

#include <algorithm>
#include <bit>

namespace giveway::chat {
namespace {

/// Where an unfinished last character starts, or the text's length.
std::size_t whole_characters(std::string_view text) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, text.size()); ++back) {
    const auto length = static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(text[text.size() - back])));
    if (length != 1) return length > back ? text.size() - back : text.size();
  }
  return text.size();
}

}  // namespace

std::string ReplyText::add(std::string_view bytes) {
  if (stop_) return {};
  held_ += bytes;
  std::size_t match = std::string::npos;
  for (const std::string& stop : stops_) {
    if (held_.find(stop) < match) match = held_.find(stop_.emplace(stop));
  }
  if (stop_) return finish().substr(0, match);
  const std::size_t whole = whole_characters(held_);
  std::size_t ready = 0;
  const auto may_begin = [&](std::string_view stop) { return stop.starts_with(std::string_view(held_).substr(ready)); };
  while (ready < whole && std::ranges::none_of(stops_, may_begin)) ++ready;
  std::string piece = held_.substr(0, ready);
  held_.erase(0, ready);
  return piece;
}

}  // namespace giveway::chat
