#include "model/blocks.h"

#include "kernels/lora.h"

namespace giveway::model {
namespace {

using formats::kDown, formats::kGate, formats::kKey, formats::kOutput, formats::kQuery, formats::kUp, formats::kValue;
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

Tensor* norm_backward(Graph& graph, const Model& model, Tensor* x, Tensor* gain, Tensor* dy) {
  return ggml_rms_norm_back(graph.context(), ggml_mul(graph.context(), dy, gain), x, model.config.norm_epsilon);
}

// y = W x + s B A x
Tensor* Blocks::linear(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* addend) const {
  Tensor* y = weight.product(graph_, input, addend);
  const Factors factors = factors_of(model_.config, batch_, index_, targets);
  if (factors.a.empty()) return y;
  return kernels::expand(graph_, model_.lora_set, y, kernels::shrink(graph_, model_.lora_set, input, factors.a),
                         factors.b);
}

// With u = s A x and v = s B^T dy:  dB += dy u^T,  dA += v x^T,  dx = W^T dy + A^T v
Tensor* Blocks::linear_backward(const Weight& weight, Targets targets, const kernels::Input& input, Tensor* dy,
                                bool want_dx) const {
  Tensor* dx = want_dx ? weight.backward(graph_, dy) : nullptr;
  const Factors factors = factors_of(model_.config, batch_, index_, targets);
  if (factors.a.empty()) return dx;
  Factors sums;
  sums.add(model_.config, *gradients_, 1, index_, targets, 0, batch_.rows());

  const kernels::KernelSet* set = model_.lora_set;
  Tensor* x = input.tensor(graph_, set);
  kernels::accumulate(graph_, set, dy, kernels::shrink(graph_, set, {x}, factors.a), sums.b);
  const kernels::Thin v = kernels::shrink(graph_, set, {dy}, factors.b);
  kernels::accumulate(graph_, set, x, v, sums.a);
  return dx ? kernels::expand(graph_, set, dx, v, factors.a) : nullptr;
}

Tensor* Blocks::project(Tensor* x, const kernels::KvLayer& kv) const {
  Tensor* qkv = linear(layer_.qkv, {kQuery, kKey, kValue}, norm(model_, x, layer_.attention_norm));
  return model_.rotation.rotate_and_store(graph_, kv, qkv, batch_.segments());
}

Tensor* Blocks::project_backward(Tensor* x, Tensor* d_qkv, bool want_dx) const {
  Tensor* unrotated = model_.rotation.backward(graph_, d_qkv, model_.config.kv_width(), batch_.segments());
  Tensor* d_values = graph_.columns(d_qkv, unrotated->ne[0], model_.config.kv_width());
  Tensor* d_normed = linear_backward(layer_.qkv, {kQuery, kKey, kValue}, norm(model_, x, layer_.attention_norm),
                                     ggml_concat(graph_.context(), unrotated, d_values, 0), want_dx);
  return want_dx ? norm_backward(graph_, model_, x, layer_.attention_norm, d_normed) : nullptr;
}

Tensor* Blocks::attend(Tensor* queries, const kernels::KvLayer& kv) const {
  return kernels::attend(graph_, kv, queries, batch_.segments());
}

Blocks::Fed Blocks::feed(Tensor* x, Tensor* mixed) const {
  Tensor* middle = linear(layer_.output, {kOutput}, {mixed}, x);
  return {middle, linear(layer_.gate_up, {kGate, kUp}, norm(model_, middle, layer_.ffn_norm))};
}

Tensor* Blocks::finish(const Fed& fed) const {
  return linear(layer_.down, {kDown}, {.x = fed.gate_up, .gated = true}, fed.middle);
}

// With h = silu(gate) * up:  d_gate = silu'(gate) * up * dh,  d_up = silu(gate) * dh
Blocks::FeedGradients Blocks::feed_backward(Tensor* mixed, const Fed& fed, Tensor* dy) const {
  ggml_context* context = graph_.context();
  const int width = model_.config.ffn_width;
  Tensor* gate = graph_.columns(fed.gate_up, 0, width);
  Tensor* up = graph_.columns(fed.gate_up, width, width);
  Tensor* dh = linear_backward(layer_.down, {kDown}, {.x = fed.gate_up, .gated = true}, dy);
  Tensor* d_gate_up = ggml_concat(context, ggml_silu_back(context, ggml_mul(context, dh, up), gate),
                                  ggml_swiglu_split(context, gate, dh), 0);
  Tensor* d_normed =
      linear_backward(layer_.gate_up, {kGate, kUp}, norm(model_, fed.middle, layer_.ffn_norm), d_gate_up);
  Tensor* d_middle = ggml_add(context, norm_backward(graph_, model_, fed.middle, layer_.ffn_norm, d_normed), dy);
  return {d_middle, linear_backward(layer_.output, {kOutput}, {mixed}, d_middle)};
}

Tensor* embed(Graph& graph, const Model& model, std::span<const Token> tokens) {
  return model.embedding.look_up(graph, graph.input_in_place(tokens));
}

Tensor* logits(Graph& graph, const Model& model, Tensor* x) {
  return model.head.product(graph, norm(model, x, model.final_norm));
}

}  // namespace giveway::model
