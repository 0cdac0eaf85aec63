#include "client/reply.h"

#include <charconv>

#include "base/strings.h"

namespace giveway::client {
namespace {

const Json* step_into(const Json& parent, const std::string& key) {
  if (parent.is_array()) {
    std::size_t index = parent.size();
    std::from_chars(key.data(), key.data() + key.size(), index);
    return index < parent.size() ? &parent[index] : nullptr;
  }
  const auto found = parent.find(key);
  return found == parent.end() ? nullptr : &*found;
}

}  // namespace

const Json& field(const Json& reply, std::string_view path) {
  static const Json kNull;
  const Json* value = &reply;
  for (const std::string& key : split(path, '.')) {
    value = step_into(*value, key);
    if (value == nullptr) return kNull;
  }
  return *value;
}

std::string text_at(const Json& reply, std::string_view path) {
  const Json& value = field(reply, path);
  return value.is_string() ? value.get<std::string>() : std::string();
}

std::optional<double> number_at(const Json& reply, std::string_view path) {
  const Json& value = field(reply, path);
  if (!value.is_number()) return std::nullopt;
  return value.get<double>();
}

std::string error_message(const Json& reply) {
  return text_at(reply, field(reply, "error").is_object() ? "error.message" : "error");
}

}  // namespace giveway::client
