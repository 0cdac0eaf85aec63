#pragma once

#include "train/tape.h"

namespace giveway::train {

/// The cross-entropy of the trained positions. The head is the largest product in the model, so it runs on those
/// positions alone, a block of them at a time, and in strips of the vocabulary.
class HeadLoss {
 public:
  HeadLoss(const model::Model& model, const Tape& tape) : model_(model), tape_(tape) {}

  /// The row `row` of the last layer's output is to predict `target`.
  void add_position(int row, Token target);
  int positions() const { return static_cast<int>(rows_.size()); }

  /// With `backward`, each position's gradient is left in the tape's d_head. This must outlive the stages.
  void add_stages(model::Stages& stages, bool backward);

  /// The negative log-probability of a position's target, once the stages have run.
  double loss(int position) const;
  bool was_likeliest(int position) const { return margins_[position] <= 0; }

 private:
  void softmax(model::Graph& graph, int block, int first, int count, bool backward);

  const model::Model& model_;
  const Tape& tape_;
  std::vector<std::int32_t> rows_;
  Tokens targets_;
  // The loss comes from these two, because the target's own probability can underflow.
  std::vector<float> margins_;  ///< The largest logit less the target's.
  std::vector<float> top_probabilities_;
};

}  // namespace giveway::train
