#pragma once

#include <vector>

#include "base/json.h"

namespace giveway::learn {

/// Rows of everyday answers, none of them in the gate's check set. Round after round on a few corrections alone makes
/// a model answer everything with them.
std::vector<Json> rehearsal_rows();

}  // namespace giveway::learn
