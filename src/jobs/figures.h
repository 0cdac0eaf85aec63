#pragma once

#include "base/json.h"
#include "engine/status.h"

namespace giveway::jobs {

/// The pacing fields of a job's `giveway` object. A figure with no sample is null.
Json pacing_figures(sched::Pacing pacing, const sched::TrainingFigures& figures);

/// The `giveway` object of a job that has not begun.
Json first_figures(sched::Pacing pacing);

/// Brings a job's `giveway` object up to what the engine has measured.
void add_live_figures(Json& job, const engine::TrainingStatus& status);

}  // namespace giveway::jobs
