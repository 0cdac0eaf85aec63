#include "model/expert_feed.h"

#include "kernels/experts_stock.h"
#include "model/blocks.h"
#include "model/layer_loader.h"
#include "model/read_work.h"

namespace giveway::model {
namespace {

/// One projection of every expert. GGUF stores them as one tensor, and Hugging Face as one for each.
kernels::Matrix load_experts(const LayerLoader& from, Target target) {
  const Config& config = from.config();
  const formats::TargetNames& names = formats::kTargetNames[target];
  const std::int64_t expert_rows = config.outputs(target);
  const int tensors = from.loader().is_gguf() ? 1 : config.routing.experts;
  std::vector<Loader::Source> sources(tensors);
  for (int index = 0; index < tensors; ++index) {
    sources[index] = {
        from.name(fmt::format("{}_exps", names.gguf), fmt::format("mlp.experts.{}.{}", index, names.peft)),
        config.inputs(target), expert_rows * config.routing.experts / tensors};
  }
  return from.loader().join(sources, expert_rows);
}

/// Whether the experts are a stage of their own, which adds to the layer's output in place. Only the CPU can run that.
bool cuts_by_expert(const Model& model, int layer) { return model.device_after(layer).is_cpu(); }

}  // namespace

void ExpertFeed::load(const LayerLoader& from) {
  const Config& config = from.config();
  inner_width = config.routing.experts;
  router = from.loader().stack({{from.name("ffn_gate_inp", "mlp.gate"), config.width, inner_width}}, true);
  experts = {config.routing, load_experts(from, kGate), load_experts(from, kUp), load_experts(from, kDown)};
}

ExpertFeed::Gradients ExpertFeed::add_gradients(Workspace& workspace, const device::Device& device) const {
  const auto width = static_cast<int>(experts.gate.tensor->ne[0]);
  return {workspace.tensor(device, "d_normed", width), workspace.tensor(device, "d_log_weights", inner_width)};
}

Tensor* ExpertFeed::begin(const Blocks& blocks, Tensor* middle) const {
  return blocks.linear(router, {}, blocks.feed_input(middle));
}

Tensor* ExpertFeed::finish(const Blocks& blocks, const FeedTensors& tensors) const {
  Graph& graph = blocks.graph();
  if (graph.on_cpu())
    return add_experts(blocks, tensors, 0, experts.routing.experts, ggml_dup(graph.context(), tensors.middle));
  Tensor* normed = blocks.tensor_of(blocks.feed_input(tensors.middle));
  return ggml_add(graph.context(), kernels::stock::mix_experts(graph, experts, tensors.inner, normed), tensors.middle);
}

Tensor* ExpertFeed::add_experts(const Blocks& blocks, const FeedTensors& tensors, int first, int count,
                                Tensor* y) const {
  const kernels::Routes routes(blocks.graph(), experts.routing, tensors.inner, first, count);
  Tensor* normed = blocks.tensor_of(blocks.feed_input(tensors.middle));
  return kernels::add_experts(blocks.graph(), experts, routes, normed, y);
}

double ExpertFeed::expert_work(int rows) const {
  const double routes = static_cast<double>(rows) * experts.routing.used / experts.routing.experts;
  return 2 * experts.weights() * (routes + kRowsOfOverhead * std::min(routes, 1.0));
}

std::optional<Stage> ExpertFeed::finish_stage(const LayerWork& work, const ForwardKinds& kinds) const {
  if (!cuts_by_expert(work.model, work.layer)) return std::nullopt;
  const auto build = [this, work](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, work.first_wanted, work.wanted_rows());
    add_experts(blocks, blocks.rows(work.tensors.feed), first, count, blocks.rows(work.tensors.y));
  };
  return Stage{kinds.experts, experts.routing.experts, each_unit(expert_work(work.wanted_rows())), build};
}

void ExpertFeed::add_backward_stages(Stages& stages, const LayerWork& work, const Gradients& gradients,
                                     Tensor* dy) const {
  const auto build = [this, work, gradients, dy](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, 0, work.batch.rows());
    Tensor* d_normed = blocks.rows(gradients.d_normed);
    Tensor* d_log_weights = blocks.rows(gradients.d_log_weights);
    if (first == 0) {
      for (Tensor* sum : {d_normed, d_log_weights}) graph.run(ggml_fill_inplace(graph.context(), sum, 0));
    }
    const auto [middle, logits] = blocks.rows(work.tensors.feed);
    Tensor* normed = blocks.tensor_of(blocks.feed_input(middle));
    if (graph.on_cpu()) {
      const kernels::Routes routes(graph, experts.routing, logits, first, count);
      kernels::add_experts_backward(graph, experts, routes, normed, blocks.rows(dy), d_normed, d_log_weights);
    } else {
      kernels::stock::add_experts_backward(graph, experts, logits, first, count, normed, blocks.rows(dy), d_normed,
                                           d_log_weights);
    }
  };
  Stage stage{kExpertsBackward, experts.routing.experts, each_unit(4 * expert_work(work.batch.rows())), build};
  if (!work.device().is_cpu()) stage.most = 4;  // There, each expert has nodes of its own.
  stages.add(std::move(stage));
}

Tensor* ExpertFeed::backward(const Blocks& blocks, const FeedTensors& tensors, const Gradients& gradients,
                             Tensor*) const {
  Graph& graph = blocks.graph();
  Tensor* d_logits =
      kernels::routing_backward(graph, experts.routing, tensors.inner, blocks.rows(gradients.d_log_weights));
  Tensor* d_normed = router.backward(graph, d_logits, blocks.rows(gradients.d_normed));
  return blocks.feed_input(tensors.middle).backward(graph, d_normed);
}

void ExpertFeed::add_read_work(ReadWork& work, const Model& model, int layer) const {
  const device::Device& device = model.device(layer);
  work.per_token[rate_key(kFeed, device)] += 2 * begin_weights();
  work.per_token[rate_key(cuts_by_expert(model, layer) ? kExperts : kFeed, device)] += 2 * finish_weights();
}

}  // namespace giveway::model
