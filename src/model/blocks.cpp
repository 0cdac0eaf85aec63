#include "model/blocks.h"

#include <cmath>

#include "kernels/experts_stock.h"
#include "kernels/lora.h"

namespace giveway::model {
namespace {

using kernels::Factor;

/// The factors that meet a stacked projection's input, and those that meet its output.
struct Factors {
  std::vector<Factor> a;
  std::vector<Factor> b;

  void add(const Config& config, const Adapter& adapter, float scale, int layer, std::initializer_list<Target> targets,
           int row, int rows) {
    int column = 0;
    for (const Target target : targets) {
      if (const Adapter::Pair& pair = adapter.pair(layer, target); pair.a) {
        const int slot = a.empty() ? 0 : a.back().slot + static_cast<int>(a.back().matrix->ne[1]);
        a.push_back({pair.a, row, rows, 0, slot, scale * adapter.scale()});
        b.push_back({pair.b, row, rows, column, slot, scale * adapter.scale()});
      }
      column += config.outputs(target);
    }
  }
};

/// Neighbouring sequences under the same adapters share their factors, which are then read once.
Factors factors_of(const Config& config, const Batch& batch, int layer, std::initializer_list<Target> targets) {
  Factors factors;
  const std::vector<kernels::Segment>& segments = batch.segments();
  for (std::size_t first = 0, end = 0; first < segments.size(); first = end) {
    int rows = 0;
    while (end < segments.size() && batch.adapters(end) == batch.adapters(first)) rows += segments[end++].rows;
    for (const AdapterUse& use : batch.adapters(first)) {
      factors.add(config, *use.adapter, use.scale, layer, targets, segments[first].row, rows);
    }
  }
  return factors;
}

}  // namespace

// y = W x + s B A x
Tensor* Blocks::linear(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* addend) const {
  Tensor* y = weight.product(graph_, input, addend);
  const Factors factors = factors_of(model_.config, batch_, index_, targets);
  if (factors.a.empty()) return y;
  return kernels::expand(graph_, set_, y, kernels::shrink(graph_, set_, input, factors.a), factors.b);
}

// With u = s A x and v = s B^T dy:  dB += dy u^T,  dA += v x^T,  dx = W^T dy + A^T v
Tensor* Blocks::linear_backward(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* dy,
                                bool want_dx) const {
  Tensor* dx = want_dx ? weight.backward(graph_, dy) : nullptr;
  const Factors factors = factors_of(model_.config, batch_, index_, targets);
  if (factors.a.empty()) return dx ? input.backward(graph_, dx) : nullptr;
  Factors sums;
  sums.add(model_.config, *gradients_, 1, index_, targets, 0, batch_.rows());

  Tensor* x = input.tensor(graph_, set_);
  kernels::accumulate(graph_, set_, dy, kernels::shrink(graph_, set_, {x}, factors.a), sums.b);
  const kernels::Thin v = kernels::shrink(graph_, set_, {dy}, factors.b);
  kernels::accumulate(graph_, set_, x, v, sums.a);
  return dx ? input.backward(graph_, kernels::expand(graph_, set_, dx, v, factors.a)) : nullptr;
}

Tensor* Blocks::residual(const Weight& weight, Target target, const kernels::Input& input, Tensor* gain,
                         Tensor* stream) const {
  if (!gain) return linear(weight, {target}, input, stream);
  return ggml_add(graph_.context(), norm(model_, linear(weight, {target}, input), gain).tensor(graph_, set_), stream);
}

// A norm's backward needs its input. Here and in project_backward, that is computed again rather than kept.
Tensor* Blocks::residual_backward(const Weight& weight, Target target, const kernels::Input& input, Tensor* gain,
                                  Tensor* dy) const {
  if (gain) dy = norm(model_, linear(weight, {target}, input), gain).backward(graph_, dy);
  return linear_backward(weight, {target}, input, dy);
}

Tensor* Blocks::projection(Tensor* x) const {
  return linear(layer_.projection, {kQuery, kKey, kValue}, norm(model_, x, layer_.mixer_norm), layer_.bias);
}

Tensor* Blocks::project(Tensor* x, const kernels::KvLayer& kv) const {
  if (model_.config.is_delta(index_)) return projection(x);
  return model_.rotation(index_).rotate_and_store(graph_, kv, layer_.heads, projection(x), batch_.segments());
}

Tensor* Blocks::project_backward(Tensor* x, Tensor* d_projected, bool want_dx) const {
  if (!model_.config.is_delta(index_)) {
    Tensor* qkv = layer_.heads.query_gain ? projection(x) : nullptr;
    d_projected = model_.rotation(index_).backward(graph_, layer_.heads, qkv, d_projected, batch_.segments());
  }
  return linear_backward(layer_.projection, {kQuery, kKey, kValue}, norm(model_, x, layer_.mixer_norm), d_projected,
                         want_dx);
}

Tensor* Blocks::mix(Tensor* projected, const kernels::KvLayer& kv) const {
  if (model_.config.is_delta(index_)) return kernels::recur(graph_, layer_.delta, projected, batch_.segments());
  const int width = layer_.heads.query_width();
  Tensor* mixed = kernels::attend(graph_, kv, graph_.columns(projected, 0, width), batch_.segments());
  if (!layer_.heads.gated) return mixed;
  return ggml_mul(graph_.context(), mixed, ggml_sigmoid(graph_.context(), graph_.columns(projected, width, width)));
}

// With mixed = attended * s and s = sigmoid(gate):  d_gate = d_mixed * mixed * (1 - s),  d_attended = d_mixed * s
void Blocks::begin_attend_backward(Tensor* projected, Tensor* mixed, Tensor* d_mixed, Tensor* d_projected) const {
  ggml_context* context = graph_.context();
  graph_.run(ggml_fill_inplace(context, d_projected, 0));
  if (!layer_.heads.gated) return;
  const int width = layer_.heads.query_width();
  Tensor* open = ggml_sigmoid(context, graph_.columns(projected, width, width));
  graph_.copy(ggml_mul(context, ggml_mul(context, d_mixed, mixed), ggml_scale_bias(context, open, -1, 1)),
              graph_.columns(d_projected, d_projected->ne[0] - width, width));
  graph_.run(ggml_mul_inplace(context, d_mixed, open));
}

Blocks::Fed Blocks::feed(Tensor* x, Tensor* mixed) const {
  Tensor* middle = residual(layer_.output, kOutput, {mixed}, layer_.output_norm, x);
  return {middle, linear(layer_.gate_up, {kGate, kUp}, norm(model_, middle, layer_.ffn_norm))};
}

Tensor* Blocks::finish(const Fed& fed) const {
  if (!model_.config.family.experts) return residual(layer_.down, kDown, gated(fed), layer_.down_norm, fed.middle);
  if (!graph_.on_cpu()) {
    Tensor* x = norm(model_, fed.middle, layer_.ffn_norm).tensor(graph_, nullptr);
    return ggml_add(graph_.context(), kernels::stock::mix_experts(graph_, layer_.experts, fed.gate_up, x), fed.middle);
  }
  return add_experts(fed, 0, model_.config.routing.experts, ggml_dup(graph_.context(), fed.middle));
}

Tensor* Blocks::add_experts(const Fed& fed, int first, int count, Tensor* y) const {
  const kernels::Routes routes(graph_, model_.config.routing, fed.gate_up, first, count);
  return kernels::add_experts(graph_, layer_.experts, routes,
                              norm(model_, fed.middle, layer_.ffn_norm).tensor(graph_, set_), y);
}

void Blocks::add_experts_backward(const Fed& fed, int first, int count, Tensor* dy, const ExpertGradients& sums) const {
  Tensor* x = norm(model_, fed.middle, layer_.ffn_norm).tensor(graph_, set_);
  if (!graph_.on_cpu())
    return kernels::stock::add_experts_backward(graph_, layer_.experts, fed.gate_up, first, count, x, dy, sums.d_normed,
                                                sums.pulls);
  const kernels::Routes routes(graph_, model_.config.routing, fed.gate_up, first, count);
  kernels::add_experts_backward(graph_, layer_.experts, routes, x, dy, sums.d_normed, sums.pulls);
}

Blocks::FeedGradients Blocks::feed_backward(Tensor* mixed, const Fed& fed, Tensor* dy,
                                            const ExpertGradients& experts) const {
  const kernels::Input normed = norm(model_, fed.middle, layer_.ffn_norm);
  Tensor* d_middle = nullptr;
  if (model_.config.family.experts) {
    Tensor* d_logits = kernels::routing_backward(graph_, model_.config.routing, fed.gate_up, experts.pulls);
    d_middle = normed.backward(graph_, layer_.gate_up.backward(graph_, d_logits, experts.d_normed));
  } else {
    d_middle = linear_backward(layer_.gate_up, {kGate, kUp}, normed,
                               residual_backward(layer_.down, kDown, gated(fed), layer_.down_norm, dy));
  }
  d_middle = ggml_add(graph_.context(), d_middle, dy);
  return {d_middle, residual_backward(layer_.output, kOutput, {mixed}, layer_.output_norm, d_middle)};
}

Tensor* embed(Graph& graph, const Model& model, std::span<const Token> tokens) {
  Tensor* x = model.embedding.look_up(graph, graph.input_in_place(tokens));
  return model.config.family.scales_embedding
             ? ggml_scale(graph.context(), x, std::sqrt(static_cast<float>(model.config.width)))
             : x;
}

Tensor* logits(Graph& graph, const Model& model, Tensor* x) {
  return model.head.product(graph, norm(model, x, model.final_norm));
}

}  // namespace giveway::model
