#pragma once

#include "train/trainer.h"

namespace giveway::train {

/// Shows `visit` the stages that a Trainer would run for one batch, so that their cost can be predicted. They have no
/// memory and cannot be run. With `learn` they are a step's, less the optimizer's, and else an evaluation's.
void plan_stages(const model::Model& model, const MemoryPlan& plan, const Objective& objective,
                 std::span<const Example> examples, bool learn, const std::function<void(const model::Stages&)>& visit);

}  // namespace giveway::train
