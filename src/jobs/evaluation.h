#pragma once

#include "jobs/prepare.h"
#include "train/scorer.h"

namespace giveway::jobs {

/// Scores every example under an adapter, by its full name, or else under the base. With a `beta` they are pairs.
train::Score score(const Workshop& workshop, const Dataset& examples, const std::optional<std::string>& adapter,
                   std::optional<double> beta, const train::Runner& run);

/// A model as it was asked for, and the adapter that that stands for.
using Candidate = std::pair<std::string, std::optional<std::string>>;

/// The loss and the exact matches of each model on a file. It takes training's place on the device, under the same
/// pacing, so it need not wait for a job to end. `between` is called often, and may throw.
Json evaluate(const Workshop& workshop, const std::string& file, const std::vector<Candidate>& candidates,
              const std::function<void()>& between);

}  // namespace giveway::jobs
