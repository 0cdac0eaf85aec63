#pragma once

#include "kernels/lora.h"
#include "train/tape.h"

namespace giveway::train {

/// The cross-entropy of the trained positions. The head is the largest product in the model, so it runs on those
/// positions alone, a block of them at a time, and in strips of the vocabulary.
class HeadLoss {
 public:
  /// Where the gradient of an adapter of the head goes.
  struct AdapterGradients {
    const model::Adapter* sums;
    std::function<float(int position)> weight;  ///< In the loss.
  };

  /// The adapters must outlive it.
  HeadLoss(const model::Model& model, const Tape& tape, const model::AdapterSet& adapters)
      : model_(model), tape_(tape), adapters_(adapters) {}

  /// The row `row` of the last layer's output is to predict `target`.
  void add_position(int row, Token target);
  int positions() const { return static_cast<int>(rows_.size()); }

  // This must outlive the stages.
  void add_forward(model::Stages& stages);
  /// The same, and it leaves each position's gradient in the tape's d_head. `gradients` is needed if the head is
  /// adapted, by one adapter.
  void add_forward_and_backward(model::Stages& stages, std::optional<AdapterGradients> gradients = std::nullopt);

  /// The negative log-probability of a position's target, once the stages have run.
  double loss(int position) const;
  bool was_likeliest(int position) const { return margins_[position] <= 0; }

 private:
  /// Positions whose logits exist at once.
  struct Block {
    int first;
    int rows;
  };
  /// Some entries of the vocabulary.
  struct Strip {
    int first;
    int entries;
  };

  std::vector<Block> blocks() const;
  void add_logits(model::Stages& stages, Block block, bool backward);
  void add_backward(model::Stages& stages, Block block);
  model::Stage strip_stage(model::StageKind kind, Block block, std::function<void(model::Graph&, Strip)> build) const;
  /// The head's input for some positions.
  kernels::Input input(model::Graph& graph, int first, int count) const;
  void write_logits(model::Graph& graph, Block block, Strip strip) const;
  void softmax(model::Graph& graph, int block, int first, int count, bool backward);
  void adapter_backward(model::Graph& graph, const AdapterGradients& gradients, int block, int first, int count) const;

  const model::Model& model_;
  const Tape& tape_;
  const model::AdapterSet& adapters_;
  std::vector<std::int32_t> rows_;
  Tokens targets_;
  // The loss comes from these two, because the target's own probability can underflow.
  std::vector<float> margins_;  ///< The largest logit less the target's.
  std::vector<float> top_probabilities_;
};

}  // namespace giveway::train
