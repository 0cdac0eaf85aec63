#include "train/backward.h"

// The stages outlive the builder, so each holds a copy of it.
namespace giveway::train {

using model::Blocks;
using model::Graph;
using model::Tensor;

void Backward::add_layer(int layer) const {
  stages_.on(model_.device(layer));
  if (model_.config.family.experts) add_experts(layer);
  add_feed(layer);
  if (model_.config.is_delta(layer)) {
    if (layer == tape_.shape().first_layer) return;  // Nothing in it or below it is adapted.
    for (const auto which : {kernels::Sweep::kRecord, kernels::Sweep::kReverse, kernels::Sweep::kFinish})
      add_sweep(layer, which);
  } else {
    add_attention(layer);
  }
  add_project(layer);
}

void Backward::add_product(model::StageKind kind, int layer, double weights,
                           decltype(model::Stage::build) build) const {
  // Off the CPU each piece dequantizes and transposes the weights, which takes as long as this many rows do.
  constexpr int kRowsOfTransposing = 64;
  model::Stage stage = model::product_stage(kind, batch_.rows(), weights, std::move(build));
  if (!model_.device(layer).is_cpu()) stage.grain = kRowsOfTransposing;
  stages_.add(std::move(stage));
}

void Backward::add_experts(int layer) const {
  const auto build = [*this, layer](Graph& graph, int first, int count) {
    const auto rows = [&](Tensor* tensor) { return graph.rows(tensor, 0, batch_.rows()); };
    const Blocks::Fed& fed = tape_.layer(layer).fed;
    const Blocks::ExpertGradients sums{rows(tape_.gradients(layer).experts.d_normed),
                                       rows(tape_.gradients(layer).experts.pulls)};
    for (Tensor* sum : {sums.d_normed, sums.pulls}) {
      if (first == 0) graph.run(ggml_fill_inplace(graph.context(), sum, 0));
    }
    Blocks(graph, model_, layer, batch_)
        .add_experts_backward({rows(fed.middle), rows(fed.gate_up)}, first, count, rows(tape_.gradients(layer).d_x),
                              sums);
  };
  const kernels::Experts& experts = model_.layers[layer].experts;
  model::Stage stage{model::kExpertsBackward, experts.routing.experts,
                     model::each_unit(4 * model::expert_work(experts, batch_.rows())), build};
  if (!model_.device(layer).is_cpu()) stage.most = 4;  // There, each expert has nodes of its own.
  stages_.add(std::move(stage));
}

void Backward::add_feed(int layer) const {
  const auto build = [*this, layer](Graph& graph, int first, int count) {
    const auto rows = [&](Tensor* tensor) { return tensor ? graph.rows(tensor, first, count) : nullptr; };
    const model::LayerTensors& t = tape_.layer(layer);
    const model::Batch part = batch_.part(first, count);
    const Blocks blocks(graph, model_, layer, part, &gradients_);
    const auto [d_middle, d_mixed] = blocks.feed_backward(
        rows(t.mixed), {rows(t.fed.middle), rows(t.fed.gate_up)}, rows(tape_.gradients(layer).d_x),
        {rows(tape_.gradients(layer).experts.d_normed), rows(tape_.gradients(layer).experts.pulls)});
    graph.copy(d_mixed, rows(mixer_of(layer).d_mixed));
    graph.copy(d_middle, rows(tape_.gradients(layer).d_x));
    if (model_.config.is_delta(layer)) return;
    blocks.begin_attend_backward(rows(t.projected), rows(t.mixed), rows(tape_.gradients(layer).attention.d_mixed),
                                 rows(tape_.gradients(layer).attention.d_projected));
  };
  add_product(model::kFeedBackward, layer, model::feed_weights(model_.layers[layer]), build);
}

void Backward::add_attention(int layer) const {
  const model::LayerTensors& t = tape_.layer(layer);
  const auto build = [*this, layer, &t](Graph& graph, int first, int count) {
    const model::Batch part = batch_.part(first, count);
    Tensor* queries = graph.columns(t.projected, 0, model_.config.query_width());
    for (kernels::Segment segment : part.segments()) {
      segment.row += first;
      kernels::attend_backward(graph, t.kv, queries, tape_.gradients(layer).attention.d_mixed,
                               tape_.gradients(layer).attention.d_projected, segment);
    }
  };
  // Five products where the forward has two. Each piece also transposes the pages, at the price of some rows.
  const auto keys = [*this, window = t.kv.window](int first, int count) {
    return 2.5 * model::attention_work(model_.config) *
           (batch_.keys_seen(first, count, window) + 2 * batch_.keys_seen(first + count - 1, 1, window));
  };
  stages_.add({.kind = model::kAttendBackward,
               .units = batch_.rows(),
               .work = keys,
               .build = build,
               .most = model::most_attending_rows(model_, layer, batch_)});
}

void Backward::add_sweep(int layer, kernels::Sweep which) const {
  const auto build = [*this, layer, which](Graph& graph, int first, int count) {
    const bool reversed = which == kernels::Sweep::kReverse;
    if (reversed) first = batch_.rows() - first - count;
    const auto rows = [&](Tensor* tensor) { return graph.rows(tensor, first, count); };
    kernels::sweep(graph, model_.layers[layer].delta, which,
                   {rows(tape_.layer(layer).projected), rows(tape_.records), rows(tape_.gradients(layer).delta.d_mixed),
                    rows(tape_.gradients(layer).delta.d_projected)},
                   graph.own(batch_.part(first, count, reversed)).segments());
  };
  const double work = (which == kernels::Sweep::kRecord ? 1 : 2) * model_.config.delta.work();
  stages_.add({model::kRecurBackward, batch_.rows(), model::each_unit(work), build});
}

void Backward::add_project(int layer) const {
  const auto build = [*this, layer](Graph& graph, int first, int count) {
    const auto rows = [&](Tensor* tensor) { return graph.rows(tensor, first, count); };
    const model::Batch part = batch_.part(first, count);
    Tensor* dx = Blocks(graph, model_, layer, part, &gradients_)
                     .project_backward(rows(tape_.layer(layer).x), rows(mixer_of(layer).d_projected),
                                       layer > tape_.shape().first_layer);
    if (!dx) return;
    Tensor* d_x = rows(tape_.gradients(layer).d_x);
    if (model_.hands_over(layer - 1))
      return graph.copy(ggml_add(graph.context(), d_x, dx), rows(tape_.gradients(layer - 1).d_x));
    graph.run(ggml_add_inplace(graph.context(), d_x, dx));
  };
  add_product(model::kProjectBackward, layer, model_.layers[layer].projection.size(), build);
}

}  // namespace giveway::train
