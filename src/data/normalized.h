#pragma once

#include "base/json.h"
#include "data/columns.h"

namespace giveway::data {

/// The row with its keys in lower case, and with the lists that it holds as text parsed, as a table's cells and some
/// data sets have them. Nothing if it is so already.
std::optional<Json> normalized(const Json& row, const Columns& columns);

}  // namespace giveway::data
