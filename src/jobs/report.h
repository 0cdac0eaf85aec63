#pragma once

#include "jobs/prepare.h"

namespace giveway::jobs {

/// Trains a throwaway adapter for one small step, so that the engine knows what each stage of training costs here.
/// No job may be running.
void learn_rates(const Workshop& workshop);

/// What a dry run answers with. The expected time needs learn_rates() to have run.
Json report_on(const Workshop& workshop, const Settings& settings, const Data& data);

}  // namespace giveway::jobs
