#pragma once

#include "data/prepare.h"
#include "engine/engine.h"
#include "train/scorer.h"

namespace giveway::eval {

struct Evaluation {
  train::Objective objective;  ///< By the file's first row.
  std::size_t rows = 0;
  std::vector<std::string> warnings;
  std::vector<train::Score> scores;  ///< One for each model.
};

/// Scores a file under each of some adapters, by their full names, where nothing stands for the base. It is background
/// work that goes ahead of a job's. `between` is called often, and may throw.
Evaluation evaluate(engine::Engine& engine, catalog::Base& base, sched::Pacing pacing, const data::Source& source,
                    const std::vector<std::optional<std::string>>& adapters, const std::function<void()>& between);

}  // namespace giveway::eval
