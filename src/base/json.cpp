#include "base/json.h"

#include "base/error.h"

namespace giveway {
namespace {

/// The parser's own callback would do this too, but in quadratic time.
void limit_depth(std::string_view text, std::string_view what) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    if (byte == '\\') ++i;
    if (byte == '"') quoted = !quoted;
    if (quoted) continue;
    if (byte == ']' || byte == '}') --depth;
    if ((byte == '[' || byte == '{') && ++depth > kMaxJsonDepth)
      refuse("{} is nested more than {} levels deep.", what, kMaxJsonDepth);
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  limit_depth(text, what);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    refuse("{} is not valid JSON: {}.", what, parse_failure(error));
  }
}

std::string parse_failure(const Json::exception& error) {
  constexpr std::size_t kLongest = 200;  // The parser quotes the token that it stopped in, however long.
  const std::string_view text = error.what();
  const std::size_t dash = text.find(" - ");
  return std::string(text.substr(dash != std::string_view::npos ? dash + 3 : text.find("] ") + 2, kLongest));
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace giveway
