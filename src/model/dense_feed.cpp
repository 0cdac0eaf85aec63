#include "model/dense_feed.h"

#include "model/blocks.h"
#include "model/layer_loader.h"
#include "model/read_work.h"

namespace giveway::model {

void DenseFeed::load(const LayerLoader& from) {
  gate_up = from.loader().stack({from.source_of(kGate), from.source_of(kUp)});
  down = from.loader().stack({from.source_of(kDown)});
  inner_width = 2 * from.config().ffn_width;
  gelu = from.config().family.gelu;
}

Tensor* DenseFeed::begin(const Blocks& blocks, Tensor* middle) const {
  return blocks.linear(gate_up, {kGate, kUp}, blocks.feed_input(middle));
}

Tensor* DenseFeed::finish(const Blocks& blocks, const FeedTensors& tensors) const {
  return blocks.residual(down, kDown, gated(tensors.inner), blocks.layer().after_feed_norm, tensors.middle);
}

Tensor* DenseFeed::backward(const Blocks& blocks, const FeedTensors& tensors, const Gradients&, Tensor* dy) const {
  Tensor* d_inner = blocks.residual_backward(down, kDown, gated(tensors.inner), blocks.layer().after_feed_norm, dy);
  return blocks.linear_backward(gate_up, {kGate, kUp}, blocks.feed_input(tensors.middle), d_inner);
}

void DenseFeed::add_read_work(ReadWork& work, const Model& model, int layer) const {
  work.per_token[rate_key(kFeed, model.device(layer))] += 2 * (begin_weights() + finish_weights());
}

}  // namespace giveway::model
