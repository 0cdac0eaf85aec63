#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace giveway {

using Json = nlohmann::ordered_json;

/// The deepest nesting that users' JSON may have. Copying and printing a value recurse.
constexpr int kMaxJsonDepth = 64;
/// Twice the tokens of the longest context.
constexpr int kMaxJsonValues = 1 << 21;

/// Parses users' JSON. The error starts with `what`, such as "The request body".
Json parse_json(std::string_view text, std::string_view what);

/// What the parser found wrong, without its own numbering.
std::string parse_failure(const Json::exception& error);

/// Compact text, in which bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value);

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// The way back, for documents of our own. A member that is absent counts as null.
template <typename T>
std::optional<T> optional_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  return found->get<T>();
}

}  // namespace giveway
