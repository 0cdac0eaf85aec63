#pragma once

#include "base/json.h"

namespace giveway::cli {

/// Prints what a dry run found in the data.
void print_report(const Json& report);

}  // namespace giveway::cli
