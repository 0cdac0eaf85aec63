#pragma once

#include <optional>

#include "chat/prompter.h"
#include "engine/engine.h"
#include "jobs/adapters.h"
#include "jobs/settings.h"
#include "store/store.h"
#include "train/memory_plan.h"

namespace giveway::jobs {

/// What every job works with.
struct Workshop {
  const model::Model& model;
  const chat::Prompter& prompter;
  engine::Engine& engine;
  store::Store& store;
  Adapters& adapters;
  train::MemoryBudget memory;
  sched::Pacing pacing;  ///< Of a job that names none.
  std::optional<Path> train_dir;

  train::MemoryBudget memory_for(const Settings& settings) const {
    if (!settings.direct || !settings.direct->memory_mib) return memory;
    return {std::min(memory.limit, static_cast<std::size_t>(*settings.direct->memory_mib) << 20), memory.aim};
  }
  model::AdapterShape shape_for(const Settings& settings) const {
    return settings.from ? adapters.load(*settings.from)->shape() : settings.shape(model.config);
  }
  train::MemoryPlan plan_for(const Settings& settings) const {
    return {model, shape_for(settings), memory_for(settings)};
  }
};

}  // namespace giveway::jobs
