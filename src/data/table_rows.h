#pragma once

#include "data/rows.h"

namespace giveway::data {

/// Reads CSV or TSV as objects whose keys are the columns' names, in lower case. The header is the first record that
/// names a form of row, and it also tells the delimiter. `line` is kept at the record being read.
void read_table(const Path& path, std::int64_t& line, const RowSink& sink);

}  // namespace giveway::data
