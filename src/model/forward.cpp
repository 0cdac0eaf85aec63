#include "model/forward.h"

namespace giveway::model {

LayerTensors add_activations(device::Storage& storage, const Config& config, int layer, int rows, bool keeps) {
  const auto add = [&](int width) { return storage.add(GGML_TYPE_F32, width, rows); };
  const bool delta = config.is_delta(layer);
  LayerTensors tensors{.projected = add(delta ? config.delta.input_width() : config.outputs(kQuery)),
                       .mixed = add(delta ? config.delta.value_width() : config.query_width())};
  if (keeps || config.family.experts)
    tensors.fed = {add(config.width), add(config.family.experts ? config.routing.experts : 2 * config.ffn_width)};
  return tensors;
}

double expert_work(const kernels::Experts& experts, int rows) {
  const double routes = static_cast<double>(rows) * experts.routing.used / experts.routing.experts;
  return 2 * experts.weights() * (routes + kRowsOfOverhead * std::min(routes, 1.0));
}

int most_attending_rows(const Model& model, int layer, const Batch& batch) {
  if (model.device(layer).is_cpu()) return batch.rows();
  const int keys = kernels::spans_of(batch.segments()) * kernels::kSpan;
  return std::max(1, (1 << 26) / model.config.heads / keys);
}

void Forward::add_embedding(std::span<const Token> tokens, Tensor* x) const {
  stages_.on(model_.embedding_device())
      .add({kEmbed, batch_.rows(), each_unit(100.0 * model_.config.width),
            [&model = model_, tokens, x](Graph& graph, int first, int count) {
              graph.copy(embed(graph, model, tokens.subspan(first, count)), graph.rows(x, first, count));
            }});
}

void Forward::add_layer(int layer, const LayerTensors& tensors, int first_wanted) const {
  const Model& model = model_;
  const Batch& batch = batch_;
  const bool experts = cuts_by_expert(model, layer);
  stages_.on(model.device(layer));
  // Wraps a block, so that it gets its part of the batch and a way to take those rows of any tensor.
  const auto piece = [&model, &batch, layer](int offset, auto block) {
    return [&model, &batch, layer, offset, block](Graph& graph, int first, int count) {
      const Batch& part = graph.own(batch.part(offset + first, count));
      block(graph, Blocks(graph, model, layer, part),
            [&](Tensor* tensor) { return graph.rows(tensor, offset + first, count); });
    };
  };
  const auto project = [t = tensors](Graph& graph, const Blocks& blocks, const auto& rows) {
    graph.copy(blocks.project(rows(t.x), t.kv), rows(t.projected));
  };
  const auto mix = [t = tensors](Graph& graph, const Blocks& blocks, const auto& rows) {
    graph.copy(blocks.mix(rows(t.projected), t.kv), rows(t.mixed));
  };
  const auto feed = [t = tensors, experts](Graph& graph, const Blocks& blocks, const auto& rows) {
    const Blocks::Fed fed = blocks.feed(rows(t.x), rows(t.mixed));
    if (t.fed.middle) {
      graph.copy(fed.middle, rows(t.fed.middle));
      graph.copy(fed.gate_up, rows(t.fed.gate_up));
    }
    if (t.y) graph.copy(experts ? fed.middle : blocks.finish(fed), rows(t.y));
  };
  const auto keys = [&model, &batch, first_wanted, window = tensors.kv.window](int first, int count) {
    return attention_work(model.config) * batch.keys_seen(first_wanted + first, count, window);
  };

  const Layer& weights = model.layers[layer];
  const int wanted = batch.rows() - first_wanted;
  stages_.add(product_stage(kinds_.project, batch.rows(), weights.projection.size(), piece(0, project)));
  if (model.config.is_delta(layer)) {
    stages_.add({kinds_.recur, batch.rows(), each_unit(model.config.delta.work()), piece(0, mix)});
  } else {
    stages_.add({.kind = kinds_.attend,
                 .units = wanted,
                 .work = keys,
                 .build = piece(first_wanted, mix),
                 .most = most_attending_rows(model, layer, batch)});
  }
  const double finishing = !tensors.y ? -weights.down.size() : experts ? 0 : routed_weights(weights.experts);
  stages_.add(product_stage(kinds_.feed, wanted, feed_weights(weights) + finishing, piece(first_wanted, feed)));
  if (!experts || !tensors.y || wanted == 0) return;
  stages_.add({kinds_.experts, model.config.routing.experts, each_unit(expert_work(weights.experts, wanted)),
               [&model, &batch, layer, t = tensors, first_wanted, wanted](Graph& graph, int first, int count) {
                 const auto rows = [&](Tensor* tensor) { return graph.rows(tensor, first_wanted, wanted); };
                 Blocks(graph, model, layer, batch)
                     .add_experts({rows(t.fed.middle), rows(t.fed.gate_up)}, first, count, rows(t.y));
               }});
}

}  // namespace giveway::model
