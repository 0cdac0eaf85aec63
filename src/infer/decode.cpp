#include "infer/decode.h"

#include <utility>

#include "model/blocks.h"
#include "model/stages.h"

namespace giveway::infer {

Decoder::Decoder(const model::Model& model, const KvPool& pool) : model_(model), pool_(pool) {
  legs_.push_back({model.embedding_device(), 0, 0});
  for (int layer = 0; layer < model.config.layers; ++layer) {
    if (&legs_.back().device != &model.device(layer)) legs_.push_back({model.device(layer), layer, layer});
    ++legs_.back().end;
  }
}

std::span<float> Decoder::step(std::span<const Sequence* const> sequences, device::Lane& lane) {
  if (!std::ranges::equal(sequences, adapters_, {}, &Sequence::adapters)) {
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
  if (std::vector<int> now = layout(); now != layout_) {
    for (Leg& leg : legs_) leg.graph.reset();
    layout_ = std::move(now);
  }
  stream_.resize(tokens_.size() * model_.config.width);
  logits_.resize(tokens_.size() * model_.config.vocabulary);

  for (Leg& leg : legs_) {
    leg.graph ? leg.graph->refresh() : build(leg);
    leg.graph->upload();
    lane.compute(leg.device, leg.graph->nodes());
    leg.graph->download();
  }
  return logits_;
}

void Decoder::forget() {
  for (Leg& leg : legs_) leg.graph.reset();
  adapters_.clear();
}

std::vector<int> Decoder::layout() const {
  std::vector<int> layout = {kernels::spans_of(batch_.segments())};
  if (model_.attention_set && model_.all_on_cpu()) return layout;
  for (const kernels::Segment& segment : batch_.segments()) layout.push_back(KvPool::pages_for(segment.end()));
  return layout;
}

void Decoder::build(Leg& leg) {
  auto graph = std::make_unique<kernels::Graph>(batch_.nodes_per_layer() * (leg.end - leg.first + 1),
                                                model::site_of(leg.device));
  kernels::Tensor* x =
      &leg == &legs_.front() ? model::embed(*graph, model_, tokens_) : graph->input_in_place(stream_, batch_.rows());
  for (int layer = leg.first; layer < leg.end; ++layer) {
    const model::Blocks blocks(*graph, model_, layer, batch_);
    const kernels::KvLayer& kv = pool_.layer(layer);
    x = blocks.finish(blocks.feed(x, blocks.mix(blocks.project(x, kv), kv)));
  }
  &leg == &legs_.back() ? graph->output(model::logits(*graph, model_, x), logits_.data())
                        : graph->output(x, stream_.data());
  leg.scratch.allocate(graph->nodes());
  leg.graph = std::move(graph);
}

}  // namespace giveway::infer
