#pragma once

#include "jobs/context.h"
#include "jobs/settings.h"

namespace giveway::jobs {

// What a job takes of training's memory.

model::AdapterShape shape_for(catalog::Base& base, const Settings& settings);
train::MemoryBudget budget_for(const catalog::Base& base, const Settings& settings);
train::MemoryPlan plan_for(catalog::Base& base, const Settings& settings);

/// Refuses rows of this many tokens if the model's context or training's memory cannot hold them.
void check_room(catalog::Base& base, const Settings& settings, int tokens);

}  // namespace giveway::jobs
