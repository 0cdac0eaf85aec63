#pragma once

#include <optional>

#include "kernels/experts.h"
#include "model/layer_tensors.h"

namespace giveway::model {

/// The feed that routes each token to a few of many gated MLPs. layer.h says what each member of a feed does.
struct ExpertFeed {
  static constexpr std::array<Target, 0> kAdaptable = {};
  static constexpr bool kAlwaysKeepsTensors = true;

  /// Sums over the experts.
  struct Gradients {
    Tensor* d_normed;       ///< [width]
    Tensor* d_log_weights;  ///< [experts], see kernels::routing_backward()
  };

  Weight router;
  kernels::Experts experts;
  int inner_width = 0;  ///< The number of experts.

  void load(const LayerLoader& from);

  Gradients add_gradients(Workspace& workspace, const device::Device& device) const;

  /// middle [width] -> the router's logits
  Tensor* begin(const Blocks& blocks, Tensor* middle) const;
  Tensor* finish(const Blocks& blocks, const FeedTensors& tensors) const;
  /// Its units are experts, so that each one's weights are read once for the whole batch.
  std::optional<Stage> finish_stage(const LayerWork& work, const ForwardKinds& kinds) const;
  void add_backward_stages(Stages& stages, const LayerWork& work, const Gradients& gradients, Tensor* dy) const;
  Tensor* backward(const Blocks& blocks, const FeedTensors& tensors, const Gradients& gradients, Tensor* dy) const;

  double begin_weights() const { return router.size(); }
  double finish_weights() const { return experts.weights() * experts.routing.used; }
  double backward_weights() const { return router.size(); }
  void add_read_work(ReadWork& work, const Model& model, int layer) const;

 private:
  /// On the CPU: adds to `y`, in place, what some of the experts make of their tokens.
  Tensor* add_experts(const Blocks& blocks, const FeedTensors& tensors, int first, int count, Tensor* y) const;
  /// The operations of one expert, on average, in a batch of `rows`.
  double expert_work(int rows) const;
};

}  // namespace giveway::model
