#include "infer/read.h"

#include <map>

#include "model/forward.h"

namespace giveway::infer {
namespace {

model::Batch batch_of(const std::vector<Read::Part>& parts) {
  model::Batch batch;
  for (const Read::Part& part : parts)
    batch.add(part.sequence->filled, part.rows, part.sequence->pages, part.sequence->adapters,
              {part.sequence->state.get(), part.state.get()});
  return batch;
}

}  // namespace

Read::Read(const model::Model& model, const KvPool& pool, std::vector<Part> parts)
    : parts_(std::move(parts)), batch_(batch_of(parts_)), stages_(batch_.nodes_per_layer()) {
  for (const Part& part : parts_) {
    for (int position = part.sequence->filled; position < part.sequence->filled + part.rows; ++position) {
      if (position >= part.logits_from) wanted_.push_back({&part, position, static_cast<int>(tokens_.size())});
      tokens_.push_back(part.sequence->tokens[position]);
    }
  }
  const model::Config& config = model.config;
  const int rows = batch_.rows();
  // By a device's layers of attention, and by its delta nets.
  std::map<std::pair<int, bool>, model::LayerTensors> shared;
  std::vector<model::LayerTensors> layers;
  kernels::Tensor* x = storage_.on(model.device(0)).add(GGML_TYPE_F32, config.width, rows);
  for (int layer = 0; layer < config.layers; ++layer) {
    model::LayerTensors& tensors = shared[{model.device(layer).index, config.is_delta(layer)}];
    if (!tensors.mixed) tensors = model::add_activations(storage_, config, layer, rows, false);
    tensors.x = x;
    if (model.hands_over(layer)) x = storage_.on(model.device_after(layer)).add(GGML_TYPE_F32, config.width, rows);
    tensors.y = x;
    tensors.kv = pool.layer(layer);
    layers.push_back(tensors);
  }
  storage_.allocate("a read", device::Storage::Use::kSparse);

  const model::Forward forward(stages_, model, batch_,
                               {model::kProject, model::kAttend, model::kRecur, model::kFeed, model::kExperts});
  forward.add_embedding(tokens_, layers.front().x);
  const int first_wanted = wanted_.empty() ? rows : wanted_.front().row;
  for (int layer = 0; layer < config.layers; ++layer)
    forward.add_layer(layer, layers[layer], layer + 1 == config.layers ? first_wanted : 0);
  add_logits(model, x);
}

void Read::add_logits(const model::Model& model, kernels::Tensor* x) {
  const auto build = [this, &model, x](kernels::Graph& graph, int first, int count) {
    ready_ = std::span(wanted_).subspan(first, count);
    std::vector<std::int32_t> rows;
    for (const Wanted& wanted : ready_) rows.push_back(wanted.row);
    logits_.resize(rows.size() * model.config.vocabulary);
    graph.output(model::logits(graph, model, ggml_get_rows(graph.context(), x, graph.input(rows))), logits_.data());
  };
  model::Stage stage = model::product_stage(model::kLogits, static_cast<int>(wanted_.size()), model.head.size(), build);
  stage.grain = 1;  // The head is as large as many layers.
  stages_.add(std::move(stage));
}

void Read::deliver() {
  const std::span<const Wanted> ready = std::exchange(ready_, {});
  for (std::size_t i = 0; i < ready.size(); ++i) {
    const std::size_t vocabulary = logits_.size() / ready.size();
    ready[i].part->sink(ready[i].position, std::span(logits_).subspan(i * vocabulary, vocabulary));
  }
}

}  // namespace giveway::infer
