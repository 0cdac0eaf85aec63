#pragma once

#include "train/trainer.h"

namespace giveway::train {

struct Score {
  Loss tokens;  ///< Of a pair, only the preferred side's.
  int rows = 0;
  /// Rows in which every trained token was the likeliest, so that greedy decoding would give them exactly.
  int exact = 0;
  std::vector<bool> is_exact;  ///< Of each row.
  /// DPO's loss with no reference, over pairs.
  Loss preference;
};

/// Scores examples under any adapters. It keeps nothing for a backward pass, so it takes little memory.
class Scorer {
 public:
  Scorer(const model::Model& model, Runner run) : model_(model), run_(std::move(run)) {}

  void add(std::span<const Example> examples, const model::AdapterSet& adapters, const Objective& objective,
           Score& score);

 private:
  const model::Model& model_;
  Runner run_;
  std::optional<Tape> tape_;
};

}  // namespace giveway::train
