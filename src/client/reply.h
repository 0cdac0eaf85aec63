#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

// Lenient reading of what a server sent, since servers differ in what they leave out. A path is keys and indices
// joined by dots, such as "choices.0.delta.content".
namespace giveway::client {

/// Null where the path leads nowhere.
const Json& field(const Json& reply, std::string_view path);
const Json& field(Json&& reply, std::string_view path) = delete;

/// Empty unless the path leads to a string.
std::string text_at(const Json& reply, std::string_view path);
std::optional<double> number_at(const Json& reply, std::string_view path);

/// The message of an error in OpenAI's form or as a plain string, or empty.
std::string error_message(const Json& reply);

}  // namespace giveway::client
