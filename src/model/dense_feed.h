#pragma once

#include <optional>

#include "model/layer_tensors.h"

namespace giveway::model {

/// The feed that takes every token through one gated MLP. layer.h says what each member of a feed does.
struct DenseFeed {
  static constexpr std::array kAdaptable = {kGate, kUp, kDown};
  static constexpr bool kAlwaysKeepsTensors = false;

  struct Gradients {};

  Weight gate_up;
  Weight down;
  int inner_width = 0;  ///< Of the gate and the up projection together.
  bool gelu = false;

  void load(const LayerLoader& from);

  Gradients add_gradients(Workspace&, const device::Device&) const { return {}; }

  /// middle [width] -> the gate, then the up projection
  Tensor* begin(const Blocks& blocks, Tensor* middle) const;
  Tensor* finish(const Blocks& blocks, const FeedTensors& tensors) const;
  std::optional<Stage> finish_stage(const LayerWork&, const ForwardKinds&) const { return std::nullopt; }
  void add_backward_stages(Stages&, const LayerWork&, const Gradients&, Tensor*) const {}
  Tensor* backward(const Blocks& blocks, const FeedTensors& tensors, const Gradients& gradients, Tensor* dy) const;

  double begin_weights() const { return gate_up.size(); }
  double finish_weights() const { return down.size(); }
  double backward_weights() const { return gate_up.size() + down.size(); }
  void add_read_work(ReadWork& work, const Model& model, int layer) const;

 private:
  kernels::Input gated(Tensor* inner) const { return {.x = inner, .gated = true, .gelu = gelu}; }
};

}  // namespace giveway::model
