#include "model/attention.h"

#include "model/blocks.h"
#include "model/layer_loader.h"
#include "model/read_work.h"

namespace giveway::model {

void Attention::load(const LayerLoader& from) {
  Loader& loader = from.loader();
  const Config& config = from.config();
  projection = loader.stack({from.source_of(kQuery), from.source_of(kKey), from.source_of(kValue)});
  output = loader.stack({from.source_of(kOutput)});
  heads = {config.heads, config.kv_heads, config.head_dim, config.family.gated_attention, config.norm_epsilon};
  scale = config.attention_scale;
  if (config.mixers[from.layer()] == MixerKind::kSliding) window = config.window;
  if (from.model().device(from.layer()).is_cpu()) set = from.model().attention_set;

  if (config.family.head_norms) {
    heads.query_gain = loader.add(loader.read_gains(from.name("attn_q_norm", "self_attn.q_norm"), config.head_dim));
    heads.key_gain = loader.add(loader.read_gains(from.name("attn_k_norm", "self_attn.k_norm"), config.head_dim));
  }
  if (config.family.qkv_bias) {
    std::vector<float> biases;
    for (const Target target : {kQuery, kKey, kValue}) {
      const std::vector<float> values = loader.read({from.source_of(target, ".bias").name, config.outputs(target), 1});
      biases.insert(biases.end(), values.begin(), values.end());
    }
    bias = loader.add(biases);
  }
}

MixerTensors Attention::add_activations(Workspace& workspace, const device::Device& device) const {
  return {workspace.tensor(device, "projected", heads.count * heads.query_stride()),
          workspace.tensor(device, "mixed", heads.query_width())};
}

Attention::Gradients Attention::add_gradients(Workspace& workspace, const device::Device& device) const {
  return {
      {workspace.tensor(device, "d_mixed", heads.query_width()), workspace.tensor(device, "d_projected", qkv_width())}};
}

kernels::KvLayer Attention::add_kv(Workspace& workspace, const device::Device& device, ggml_type type) const {
  Tensor* keys = workspace.tensor(device, "keys", heads.dim, heads.kv_count, type);
  Tensor* values = workspace.tensor(device, "values", heads.dim, heads.kv_count, type);
  return {keys, values, set, scale, window};
}

const kernels::Rotation& Attention::rotation(const Model& model) const {
  return slides() ? model.sliding_rotation : model.global_rotation;
}

Tensor* Attention::qkv(const Blocks& blocks, Tensor* x) const {
  return blocks.linear(projection, {kQuery, kKey, kValue}, blocks.mixer_input(x), bias);
}

Tensor* Attention::project(const Blocks& blocks, Tensor* x, const kernels::KvLayer& kv) const {
  return rotation(blocks.model()).rotate_and_store(blocks.graph(), kv, heads, qkv(blocks, x), blocks.segments());
}

Tensor* Attention::project_backward(const Blocks& blocks, Tensor* x, Tensor* d_projected, bool want_dx) const {
  // The backward of the heads' norms needs their input, which is computed again rather than kept.
  Tensor* before_norms = heads.query_gain ? qkv(blocks, x) : nullptr;
  Tensor* d_qkv =
      rotation(blocks.model()).backward(blocks.graph(), heads, before_norms, d_projected, blocks.segments());
  return blocks.linear_backward(projection, {kQuery, kKey, kValue}, blocks.mixer_input(x), d_qkv, want_dx);
}

Tensor* Attention::mix(const Blocks& blocks, Tensor* projected, const kernels::KvLayer& kv) const {
  Graph& graph = blocks.graph();
  const int width = heads.query_width();
  Tensor* attended = kernels::attend(graph, kv, graph.columns(projected, 0, width), blocks.segments());
  if (!heads.gated) return attended;
  return ggml_mul(graph.context(), attended, ggml_sigmoid(graph.context(), graph.columns(projected, width, width)));
}

int Attention::most_rows(const LayerWork& work) const {
  constexpr int kMostScores = 1 << 26;
  if (work.device().is_cpu()) return work.batch.rows();
  const int keys = kernels::spans_of(work.batch.segments()) * kernels::kSpan;
  return std::max(1, kMostScores / heads.count / keys);
}

// The keys and values are stored already, so the rows that are not wanted have nothing more to leave.
Stage Attention::mix_stage(const LayerWork& work, const ForwardKinds& kinds) const {
  const auto operations = [this, &batch = work.batch, first_wanted = work.first_wanted](int first, int count) {
    return work_per_key() * batch.keys_seen(first_wanted + first, count, window);
  };
  const auto build = [this, work](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, work.first_wanted + first, count);
    const MixerTensors& tensors = work.tensors.mixer;
    graph.copy(mix(blocks, blocks.rows(tensors.projected), work.tensors.kv), blocks.rows(tensors.mixed));
  };
  return {
      .kind = kinds.attend, .units = work.wanted_rows(), .work = operations, .build = build, .most = most_rows(work)};
}

// With mixed = attended * s and s = sigmoid(gate):  d_gate = d_mixed * mixed * (1 - s),  d_attended = d_mixed * s
void Attention::begin_backward(const Blocks& blocks, const MixerTensors& tensors, const Gradients& gradients) const {
  Graph& graph = blocks.graph();
  const kernels::Context context = graph.context();
  Tensor* d_projected = blocks.rows(gradients.d_projected);
  graph.run(ggml_fill_inplace(context, d_projected, 0));
  if (!heads.gated) return;

  const int width = heads.query_width();
  Tensor* d_mixed = blocks.rows(gradients.d_mixed);
  Tensor* open = ggml_sigmoid(context, graph.columns(blocks.rows(tensors.projected), width, width));
  Tensor* d_gate =
      ggml_mul(context, ggml_mul(context, d_mixed, blocks.rows(tensors.mixed)), ggml_scale_bias(context, open, -1, 1));
  graph.copy(d_gate, graph.columns(d_projected, qkv_width() - width, width));
  graph.run(ggml_mul_inplace(context, d_mixed, open));
}

void Attention::add_backward_stages(Stages& stages, const LayerWork& work, const Gradients& gradients) const {
  // Five products where the forward has two. Each piece also transposes the pages, at the price of some rows.
  const auto operations = [this, &batch = work.batch](int first, int count) {
    const double keys = batch.keys_seen(first, count, window) + 2 * batch.keys_seen(first + count - 1, 1, window);
    return 2.5 * work_per_key() * keys;
  };
  const auto build = [this, work, gradients](Graph& graph, int first, int count) {
    const Batch part = work.batch.part(first, count);
    Tensor* queries = graph.columns(work.tensors.mixer.projected, 0, heads.query_width());
    for (kernels::Segment segment : part.segments()) {
      segment.row += first;  // The tensors have the whole batch's rows.
      kernels::attend_backward(graph, work.tensors.kv, queries, gradients.d_mixed, gradients.d_projected, segment);
    }
  };
  stages.add({.kind = kAttendBackward,
              .units = work.batch.rows(),
              .work = operations,
              .build = build,
              .most = most_rows(work)});
}

void Attention::add_read_work(ReadWork& work, const device::Device& device) const {
  // Past its window a sliding layer's cost no longer grows. This spreads it over a context of so many windows.
  constexpr int kWindows = 8;
  work.per_key[rate_key(kAttend, device)] += work_per_key() / (slides() ? kWindows : 1);
}

}  // namespace giveway::model
