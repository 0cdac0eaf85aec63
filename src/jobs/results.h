#pragma once

#include <string>

#include "store/store.h"

namespace giveway::jobs {

/// Stores a CSV file of each step's losses and learning rate, from a job's events and checkpoints, and returns its id.
std::string write_results(store::Store& store, const std::string& job);

}  // namespace giveway::jobs
