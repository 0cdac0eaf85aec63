#include "infer/decode.h"

#include "model/blocks.h"
#include "model/stages.h"

namespace giveway::infer {

void decode(const model::Model& model, const KvPool& pool, std::span<const Sequence* const> sequences,
            device::Lane& lane, std::vector<float>& logits) {
  model::Batch batch;
  Tokens tokens;
  for (const Sequence* sequence : sequences) {
    batch.add(sequence->filled, 1, sequence->pages, sequence->adapters);
    tokens.push_back(sequence->tokens.back());
  }
  logits.resize(sequences.size() * model.config.vocabulary);

  model::run_graph(lane, batch.nodes_per_layer() * (model.layers.size() + 1), [&](kernels::Graph& graph) {
    kernels::Tensor* x = model::embed(graph, model, tokens);
    for (int layer = 0; layer < model.config.layers; ++layer) {
      const model::Blocks blocks(graph, model, layer, batch);
      const kernels::KvLayer& kv = pool.layer(layer);
      x = blocks.finish(blocks.feed(x, blocks.attend(blocks.project(x, kv), kv)));
    }
    graph.output(model::logits(graph, model, x), logits.data());
  });
}

}  // namespace giveway::infer
