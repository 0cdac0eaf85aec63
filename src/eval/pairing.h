#pragma once

#include "data/dataset.h"
#include "train/trainer.h"

namespace giveway::eval {

/// How well answers belong to their questions, as a model sees it: how many nats likelier an answer is after its own
/// question than after another row's. It is near 0 for shuffled answers. It looks at a few rows from all over the file.
double pairing(const model::Model& model, const data::Dataset& examples, const model::AdapterSet& adapters,
               const train::Runner& run);

}  // namespace giveway::eval
