#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"

namespace giveway::bench {

struct CommonOptions {
  std::uint64_t seed = 1;
  /// The file for the results.
  std::optional<std::string> json;
};

/// Refuses a file that cannot be written, before minutes are spent on measuring.
void check_writable(const std::optional<std::string>& path);
void write_results(const CommonOptions& options, const Json& results);

}  // namespace giveway::bench
