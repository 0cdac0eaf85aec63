#pragma once

#include "model/blocks.h"
#include "model/stages.h"

namespace giveway::model {

/// Where a layer's stages find and leave their tensors. Each has at least the batch's rows.
struct LayerTensors {
  Tensor* x;
  kernels::KvLayer kv;
  Tensor* queries;
  Tensor* mixed;
  Blocks::Fed fed;  ///< Kept for a backward pass, or null.
  Tensor* y;        ///< May be x. Null when the layer is only run again for its backward pass.
};

/// Reading and training run the same stages, at rates of their own.
struct ForwardKinds {
  StageKind project;
  StageKind attend;
  StageKind feed;
};

/// Builds the forward stages of a batch. The model, the batch and the tokens must outlive the stages.
class Forward {
 public:
  Forward(Stages& stages, const Model& model, const Batch& batch, ForwardKinds kinds)
      : stages_(stages), model_(model), batch_(batch), kinds_(kinds) {}

  void add_embedding(std::span<const Token> tokens, Tensor* x) const;
  /// Every row stores its keys and values. Only rows from `first_wanted` on go further.
  void add_layer(int layer, const LayerTensors& tensors, int first_wanted = 0) const;

 private:
  Stages& stages_;
  const Model& model_;
  const Batch& batch_;
  ForwardKinds kinds_;
};

/// The operations of one query against one key in one layer, over all heads.
inline double attention_work(const Config& config) { return 4.0 * config.query_width(); }
inline double feed_weights(const Layer& layer) {
  return layer.output.size() + layer.gate_up.size() + layer.down.size();
}

}  // namespace giveway::model
