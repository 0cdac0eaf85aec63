#pragma once

#include "data/dataset.h"
#include "train/scorer.h"

namespace giveway::eval {

/// Scores every example under some adapters, or with none under the base.
train::Score score(const model::Model& model, const data::Dataset& examples, const model::AdapterSet& adapters,
                   const train::Objective& objective, const train::Runner& run);

}  // namespace giveway::eval
