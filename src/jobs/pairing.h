#pragma once

#include "jobs/dataset.h"
#include "jobs/workshop.h"
#include "train/trainer.h"

namespace giveway::jobs {

/// How well answers belong to their questions, as a model sees it: how many nats likelier an answer is after its own
/// question than after another row's. It is near 0 for shuffled answers. It looks at a few rows from all over the file.
double pairing(const Workshop& workshop, const Dataset& examples, const model::AdapterSet& adapters,
               const train::Runner& run);

}  // namespace giveway::jobs
