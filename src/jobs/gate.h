#pragma once

#include "jobs/prepare.h"
#include "train/trainer.h"

namespace giveway::jobs {

/// Fewer held-out rows than this show nothing.
constexpr std::size_t kLeastHeldOutRows = 4;

/// Compares a job's adapter with what its stable name points to now. The verdict has `passed`, `reason`, `against` and
/// the figures. It promotes nothing.
Json judge_adapter(const Workshop& workshop, const Settings& settings, const Data& data, const std::string& adapter,
                   const train::Runner& run);

/// Moves the stable name if the verdict allows it and the name still points where it did, and returns the verdict with
/// `promoted`. It is harmless to do twice.
Json act_on(const Workshop& workshop, Json verdict, const std::string& adapter);

}  // namespace giveway::jobs
