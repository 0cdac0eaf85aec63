#pragma once

#include "cli/serve.h"
#include "engine/options.h"
#include "model/model.h"
#include "train/memory_plan.h"

namespace giveway::cli {

/// What the KV pool and a job may take by default, in bytes over all devices.
struct Memory {
  std::size_t cache;
  std::size_t training;
};

/// Both are spread as the layers are, so the fullest device decides. Call it once the weights are in place.
Memory memory_for(const model::Model& model);

/// Fills in what the flags left open, with `memory` bytes for the pool. Refuses flags that contradict each other.
engine::Options engine_options(const ServeOptions& flags, const model::Model& model, int threads, std::size_t memory);

train::MemoryBudget training_memory(const ServeOptions& flags, const model::Model& model, std::size_t memory);

}  // namespace giveway::cli
