#include "infer/decode.h"

#include "model/blocks.h"

namespace giveway::infer {

std::span<float> Decoder::step(std::span<const Sequence* const> sequences, device::Lane& lane) {
  if (!fits(sequences)) {
    forget();
    for (const Sequence* sequence : sequences) adapters_.push_back(sequence->adapters);
  }
  batch_.clear();
  tokens_.clear();
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    float* state = sequences[i]->state.get();  // Its own: no snapshot is taken at a prompt's last token.
    batch_.add(sequences[i]->filled, 1, sequences[i]->pages, adapters_[i], {state, state});
    tokens_.push_back(sequences[i]->tokens.back());
  }
  const int spans = kernels::spans_of(batch_.segments());
  if (std::exchange(spans_, spans) != spans || !graph_) build();
  graph_->upload();
  lane.compute(graph_->nodes());
  graph_->download();
  return logits_;
}

void Decoder::forget() {
  graph_.reset();
  adapters_.clear();
}

/// The stock graph has each sequence's length in its shapes.
bool Decoder::fits(std::span<const Sequence* const> sequences) const {
  return model_.attention_set && std::ranges::equal(sequences, adapters_, {}, &Sequence::adapters);
}

void Decoder::build() {
  graph_.reset();
  logits_.resize(tokens_.size() * model_.config.vocabulary);
  auto graph = std::make_unique<kernels::Graph>(batch_.nodes_per_layer() * (model_.layers.size() + 1));
  kernels::Tensor* x = model::embed(*graph, model_, tokens_);
  for (int layer = 0; layer < model_.config.layers; ++layer) {
    const model::Blocks blocks(*graph, model_, layer, batch_);
    const kernels::KvLayer& kv = pool_.layer(layer);
    x = blocks.finish(blocks.feed(x, blocks.mix(blocks.project(x, kv), kv)));
  }
  graph->output(model::logits(*graph, model_, x), logits_.data());
  scratch_.allocate(graph->nodes());
  graph_ = std::move(graph);
}

}  // namespace giveway::infer
