#include "model/delta_net.h"

#include <cmath>

#include "model/blocks.h"
#include "model/layer_loader.h"
#include "model/read_work.h"

namespace giveway::model {
namespace {

std::vector<Loader::Source> delta_input_sources(const LayerLoader& from) {
  const kernels::DeltaShape& shape = from.config().delta;
  const int width = from.config().width;
  std::vector<Loader::Source> sources;
  // Newer GGUF files store each of these pairs as one tensor.
  const auto add_pair = [&](std::string_view joined, const Loader::Source& first, const Loader::Source& second) {
    const Loader::Source both{from.name(joined, joined), width, first.rows + second.rows};
    if (from.loader().has(both.name)) {
      sources.push_back(both);
    } else {
      sources.insert(sources.end(), {first, second});
    }
  };
  add_pair("attn_qkv_gate", {from.name("attn_qkv", "linear_attn.in_proj_qkv"), width, shape.channels()},
           {from.name("attn_gate", "linear_attn.in_proj_z"), width, shape.value_width()});
  add_pair("ssm_beta_alpha", {from.name("ssm_beta", "linear_attn.in_proj_b"), width, shape.value_heads},
           {from.name("ssm_alpha", "linear_attn.in_proj_a"), width, shape.value_heads});
  return sources;
}

}  // namespace

void DeltaNet::load(const LayerLoader& from) {
  Loader& loader = from.loader();
  const Config& config = from.config();
  const kernels::DeltaShape& shape = config.delta;
  projection = loader.stack(delta_input_sources(from));
  output = loader.stack({{from.name("ssm_out", "linear_attn.out_proj"), shape.value_width(), config.width}});

  const std::vector<float> by_channel =
      loader.read({from.name("ssm_conv1d", "linear_attn.conv1d"), shape.taps, shape.channels()});
  std::vector<float> by_tap(by_channel.size());
  for (std::size_t i = 0; i < by_channel.size(); ++i)
    by_tap[i % shape.taps * shape.channels() + i / shape.taps] = by_channel[i];
  std::vector<float> rates = loader.read({from.name("ssm_a", "linear_attn.A_log", ""), shape.value_heads, 1});
  if (!loader.is_gguf()) {
    for (float& rate : rates) rate = -std::exp(rate);
  }
  const std::vector<float> rate_bias =
      loader.read({from.name("ssm_dt.bias", "linear_attn.dt_bias", ""), shape.value_heads, 1});
  const std::vector<float> gain = loader.read({from.name("ssm_norm", "linear_attn.norm"), shape.value_dim, 1});

  rule = {.shape = shape,
          .taps = loader.add(by_tap, device::cpu()),
          .rates = loader.add(rates, device::cpu()),
          .rate_bias = loader.add(rate_bias, device::cpu()),
          .gain = loader.add(gain, device::cpu()),
          .epsilon = config.norm_epsilon,
          .state_at = from.state_offset(),
          .set = loader.kernel_set()};
}

MixerTensors DeltaNet::add_activations(Workspace& workspace, const device::Device& device) const {
  return {workspace.tensor(device, "projected", rule.shape.input_width()),
          workspace.tensor(device, "mixed", rule.shape.value_width())};
}

DeltaNet::Gradients DeltaNet::add_gradients(Workspace& workspace, const device::Device& device) const {
  return {{workspace.tensor(device, "d_mixed", rule.shape.value_width()),
           workspace.tensor(device, "d_projected", rule.shape.input_width())},
          workspace.tensor(device::cpu(), "records", rule.shape.record_width())};
}

Tensor* DeltaNet::project(const Blocks& blocks, Tensor* x, const kernels::KvLayer&) const {
  return blocks.linear(projection, {}, blocks.mixer_input(x));
}

Tensor* DeltaNet::project_backward(const Blocks& blocks, Tensor* x, Tensor* d_projected, bool want_dx) const {
  return blocks.linear_backward(projection, {}, blocks.mixer_input(x), d_projected, want_dx);
}

Tensor* DeltaNet::mix(const Blocks& blocks, Tensor* projected, const kernels::KvLayer&) const {
  return kernels::recur(blocks.graph(), rule, projected, blocks.segments());
}

// Every row moves the state on, whether or not it is wanted.
Stage DeltaNet::mix_stage(const LayerWork& work, const ForwardKinds& kinds) const {
  const auto build = [this, work](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, first, count);
    const MixerTensors& tensors = work.tensors.mixer;
    graph.copy(mix(blocks, blocks.rows(tensors.projected), {}), blocks.rows(tensors.mixed));
  };
  return {kinds.recur, work.batch.rows(), each_unit(rule.shape.work()), build};
}

void DeltaNet::add_backward_stages(Stages& stages, const LayerWork& work, const Gradients& gradients) const {
  using kernels::Sweep;
  for (const Sweep sweep : {Sweep::kRecord, Sweep::kReverse, Sweep::kFinish}) {
    const auto build = [this, work, gradients, sweep](Graph& graph, int first, int count) {
      const bool reversed = sweep == Sweep::kReverse;
      const int first_row = reversed ? work.batch.rows() - first - count : first;
      const Blocks blocks = work.piece(graph, first_row, count, reversed);
      const kernels::DeltaTensors tensors{.inputs = blocks.rows(work.tensors.mixer.projected),
                                          .records = blocks.rows(gradients.records),
                                          .d_mixed = blocks.rows(gradients.d_mixed),
                                          .d_inputs = blocks.rows(gradients.d_projected)};
      kernels::sweep(graph, rule, sweep, tensors, blocks.segments());
    };
    const double operations = (sweep == Sweep::kRecord ? 1 : 2) * rule.shape.work();
    stages.add({kRecurBackward, work.batch.rows(), each_unit(operations), build});
  }
}

void DeltaNet::add_read_work(ReadWork& work, const device::Device& device) const {
  work.per_token[rate_key(kRecur, device)] += rule.shape.work();
}

}  // namespace giveway::model
