#include "base/json.h"

#include "base/error.h"

namespace giveway {

Json parse_json(std::string_view text, std::string_view what) {
  const auto limit_depth = [what](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxJsonDepth) refuse("{} is nested more than {} levels deep.", what, kMaxJsonDepth);
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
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
