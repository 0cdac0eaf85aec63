#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace giveway::cli {

/// Percentages, as the user typed them.
struct PacingOptions {
  std::optional<std::string> max_slowdown;
  std::optional<std::string> share;
};

/// A job's fields for the pacing that was given, or an empty object.
Json pacing_fields(const PacingOptions& options);

/// A job's pacing in words, from its `giveway` object.
std::string describe_pacing(const Json& figures);

}  // namespace giveway::cli
