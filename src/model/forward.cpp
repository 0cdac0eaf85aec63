#include "model/forward.h"

namespace giveway::model {

void Forward::add_embedding(std::span<const Token> tokens, Tensor* x) const {
  stages_.add({kEmbed, batch_.rows(), each_unit(100.0 * model_.config.width),
               [&model = model_, tokens, x](Graph& graph, int first, int count) {
                 graph.copy(embed(graph, model, tokens.subspan(first, count)), graph.rows(x, first, count));
               }});
}

void Forward::add_layer(int layer, const LayerTensors& tensors, int first_wanted) const {
  const Model& model = model_;
  const Batch& batch = batch_;
  // Wraps a block, so that it gets its part of the batch and a way to take those rows of any tensor.
  const auto piece = [&model, &batch, layer](int offset, auto block) {
    return [&model, &batch, layer, offset, block](Graph& graph, int first, int count) {
      const Batch& part = graph.own(batch.part(offset + first, count));
      block(graph, Blocks(graph, model, layer, part),
            [&](Tensor* tensor) { return graph.rows(tensor, offset + first, count); });
    };
  };
  const auto project = [t = tensors](Graph& graph, const Blocks& blocks, const auto& rows) {
    graph.copy(blocks.project(rows(t.x), t.kv), rows(t.queries));
  };
  const auto attend = [t = tensors](Graph& graph, const Blocks& blocks, const auto& rows) {
    graph.copy(blocks.attend(rows(t.queries), t.kv), rows(t.mixed));
  };
  const auto feed = [t = tensors](Graph& graph, const Blocks& blocks, const auto& rows) {
    const Blocks::Fed fed = blocks.feed(rows(t.x), rows(t.mixed));
    if (t.fed.middle) {
      graph.copy(fed.middle, rows(t.fed.middle));
      graph.copy(fed.gate_up, rows(t.fed.gate_up));
    }
    if (t.y) graph.copy(blocks.finish(fed), rows(t.y));
  };
  const auto keys = [&model, &batch, first_wanted](int first, int count) {
    return attention_work(model.config) * batch.keys_seen(first_wanted + first, count);
  };

  const Layer& weights = model.layers[layer];
  const int wanted = batch.rows() - first_wanted;
  stages_.add(product_stage(kinds_.project, batch.rows(), weights.qkv.size(), piece(0, project)));
  stages_.add({kinds_.attend, wanted, keys, piece(first_wanted, attend)});
  stages_.add(product_stage(kinds_.feed, wanted, feed_weights(weights) - (tensors.y ? 0 : weights.down.size()),
                            piece(first_wanted, feed)));
}

}  // namespace giveway::model
