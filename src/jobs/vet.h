#pragma once

#include "jobs/workshop.h"

namespace giveway::jobs {

/// Refuses a new job whose files are not there, whose names are taken, or that memory cannot hold. It fills in what the
/// request left open.
void vet(const Workshop& workshop, Settings& settings);

}  // namespace giveway::jobs
