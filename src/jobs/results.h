#pragma once

#include "jobs/job_store.h"
#include "store/store.h"

namespace giveway::jobs {

/// The purpose of the files that jobs make.
constexpr const char* kResultsPurpose = "fine-tune-results";

/// Stores a CSV file of each step's losses and learning rate, from a job's events and checkpoints, and returns its id.
std::string write_results(store::Store& store, const JobStore& jobs, const std::string& job);

}  // namespace giveway::jobs
