#pragma once

#include "model/blocks.h"
#include "model/stages.h"

namespace giveway::model {

/// Where a layer's stages find and leave their tensors. Each has at least the batch's rows.
struct LayerTensors {
  Tensor* x = nullptr;
  kernels::KvLayer kv;
  Tensor* projected = nullptr;
  Tensor* mixed = nullptr;
  Blocks::Fed fed{};    ///< Kept for experts or for a backward pass, or null.
  Tensor* y = nullptr;  ///< May be x. Null when the layer is only run again for its backward pass.
};

/// Adds `projected` and `mixed` for a layer to `storage`, and `fed` if the layer needs it or `keeps` says so.
LayerTensors add_activations(device::Storage& storage, const Config& config, int layer, int rows, bool keeps);

/// Reading and training run the same stages, at rates of their own.
struct ForwardKinds {
  StageKind project;
  StageKind attend;
  StageKind recur;
  StageKind feed;
  StageKind experts;
};

/// Builds the forward stages of a batch. The model, the batch and the tokens must outlive the stages.
class Forward {
 public:
  Forward(Stages& stages, const Model& model, const Batch& batch, ForwardKinds kinds)
      : stages_(stages), model_(model), batch_(batch), kinds_(kinds) {}

  void add_embedding(std::span<const Token> tokens, Tensor* x) const;
  /// Every row leaves what later tokens need of it. Only rows from `first_wanted` on go further.
  void add_layer(int layer, const LayerTensors& tensors, int first_wanted = 0) const;

 private:
  Stages& stages_;
  const Model& model_;
  const Batch& batch_;
  ForwardKinds kinds_;
};

/// The operations of one query against one key in one layer, over all heads.
inline double attention_work(const Config& config) { return 4.0 * config.query_width(); }
/// Without any experts.
inline double feed_weights(const Layer& layer) {
  return layer.output.size() + layer.gate_up.size() + layer.down.size();
}
/// Whether a layer's experts are a stage of their own. Otherwise its feeding stage takes them in.
inline bool cuts_by_expert(const Model& model, int layer) {
  return model.config.family.experts && model.device_after(layer).is_cpu();
}

/// The weights of the experts that one token goes to.
inline double routed_weights(const kernels::Experts& experts) {
  return experts.down.tensor ? experts.weights() * experts.routing.used : 0;
}

/// The most rows of a piece of attention, so that a device's scores take at most 256 MiB.
int most_attending_rows(const Model& model, int layer, const Batch& batch);

/// The operations of one expert, on average, in a batch of `rows`.
double expert_work(const kernels::Experts& experts, int rows);

}  // namespace giveway::model
