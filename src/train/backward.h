#pragma once

#include "train/tape.h"

namespace giveway::train {

/// Builds the backward stages of a batch, a layer at a time. All that it is given must outlive the stages.
class Backward {
 public:
  Backward(model::Stages& stages, const model::Model& model, const model::Batch& batch, const Tape& tape,
           const model::Adapter& gradients)
      : stages_(stages), model_(model), batch_(batch), tape_(tape), gradients_(gradients) {}

  /// Takes the tape's d_x down through a layer whose activations are on the tape, and adds to the gradients.
  void add_layer(int layer) const;

 private:
  const Tape::MixerGradients& mixer_of(int layer) const {
    return model_.config.is_delta(layer) ? tape_.gradients(layer).delta : tape_.gradients(layer).attention;
  }
  void add_product(model::StageKind kind, int layer, double weights, decltype(model::Stage::build) build) const;
  void add_experts(int layer) const;
  void add_feed(int layer) const;
  void add_attention(int layer) const;
  void add_sweep(int layer, kernels::Sweep which) const;
  void add_project(int layer) const;

  model::Stages& stages_;
  const model::Model& model_;
  const model::Batch& batch_;
  const Tape& tape_;
  const model::Adapter& gradients_;
};

}  // namespace giveway::train
