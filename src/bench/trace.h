#pragma once

#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace giveway::bench {

struct TraceRow {
  /// From the earliest row.
  Seconds arrival{};
  int prompt_tokens = 0;
  int reply_tokens = 0;
  std::int64_t line = 0;
};

/// Reads CSV with the columns TIMESTAMP (a date and time, or seconds), ContextTokens and GeneratedTokens, as in Azure's
/// LLM inference traces. Gives at least one row, by arrival and then by line.
std::vector<TraceRow> read_trace(const Path& path);

}  // namespace giveway::bench
