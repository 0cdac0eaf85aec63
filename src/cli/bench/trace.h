#pragma once

#include <string_view>
#include <vector>

#include "base/clock.h"

namespace giveway::cli::bench {

struct TraceRow {
  /// From the earliest row.
  Seconds arrival{};
  int prompt_tokens = 0;
  int reply_tokens = 0;
  int line = 0;
};

/// Reads CSV with the columns TIMESTAMP (a date and time, or seconds), ContextTokens and GeneratedTokens, as in Azure's
/// LLM inference traces. Gives at least one row, by arrival and then by line. Errors start with `name`.
std::vector<TraceRow> parse_trace(std::string_view text, std::string_view name);

}  // namespace giveway::cli::bench
