#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace giveway::client {

/// A flag that was not given is left out of a request, so that the server's default holds.
template <typename T>
void set_if_given(Json& request, const char* key, const std::optional<T>& value) {
  if (value) request[key] = *value;
}

inline Json message(const char* role, const std::string& content) { return {{"role", role}, {"content", content}}; }

}  // namespace giveway::client
