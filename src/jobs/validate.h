#pragma once

#include "jobs/context.h"
#include "jobs/settings.h"

namespace giveway::jobs {

/// Settles what a request left open. Refuses a job whose files are not there, whose names are taken, or that memory
/// cannot hold.
Settings validate(catalog::Base& base, Request request);

/// Refuses a job one of whose files is not there.
void check_files(const store::Store& store, const Settings& settings);

/// The adapters and names that a job holds until it ends.
adapters::Claim claim_of(const Settings& settings);

}  // namespace giveway::jobs
