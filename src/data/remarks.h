#pragma once

#include <set>
#include <string>

namespace giveway::data {

/// What a user must be told of a row. Each goes on from "FILE has 3 rows (lines 1, 2, 5)", as "with the field 'id',
/// which is not used" does. Rows that have the same remark are counted together.
using Remarks = std::set<std::string>;

}  // namespace giveway::data
