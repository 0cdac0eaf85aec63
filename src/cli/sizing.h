#pragma once

#include "cli/serve.h"
#include "engine/options.h"
#include "model/model.h"
#include "train/memory_plan.h"

namespace giveway::cli {

/// Fills in what the flags left open, for a machine with `memory` bytes. Refuses flags that contradict each other.
engine::Options engine_options(const ServeOptions& flags, const model::Model& model, int threads, std::size_t memory);

train::MemoryBudget training_memory(const ServeOptions& flags, const model::Model& model, std::size_t memory);

}  // namespace giveway::cli
