#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/file.h"
#include "base/json.h"

namespace giveway::data {

/// Takes a row and the physical line on which it starts. It returns false to read no further.
using RowSink = std::function<bool(const Json& row, std::int64_t line)>;

/// Reads JSONL, a JSON array, CSV or TSV, one row at a time. `filename` is the user's name for the file. A refusal,
/// the sink's too, names the file and the line.
void read_rows(const Path& path, const std::string& filename, const RowSink& sink);

}  // namespace giveway::data
