#include "train/tape.h"

namespace giveway::train {

Tape::Tape(const model::Model& model, TapeShape shape)
    : shape_(shape), storage_(7 * model.layers.size() + 32), layers_(model.layers.size()) {
  const model::Config& config = model.config;
  const int rows = shape.pages * kernels::kPageCells;
  const auto rows_of = [&](int width) { return storage_.add(GGML_TYPE_F32, width, rows); };

  std::array<model::LayerTensors, 2> shared;  // By the layers of attention that are run again, and by such delta nets.
  model::Tensor* x = rows_of(config.width);
  for (int index = 0; index < config.layers; ++index) {
    model::LayerTensors own;
    model::LayerTensors& tensors = keeps(index) ? own : shared[config.is_delta(index) ? 1 : 0];
    if (!tensors.mixed) tensors = model::add_activations(storage_, config, index, rows, true);
    tensors.kv = model.add_kv(storage_, index, shape.pages, model.kv_type, tensors.kv);
    tensors.x = x;
    if (index >= shape.first_layer) x = rows_of(config.width);
    tensors.y = x;
    layers_[index] = tensors;
  }
  logits = storage_.add(GGML_TYPE_F32, config.vocabulary, kHeadRows);
  d_head = rows_of(config.width);
  d_x = rows_of(config.width);
  attention = {rows_of(config.query_width()), rows_of(config.qkv_width())};
  if (config.family.experts) experts = {rows_of(config.width), rows_of(config.routing.experts)};
  if (model.state_floats() == 0) return;
  delta = {rows_of(config.delta.value_width()), rows_of(config.delta.input_width())};
  records = rows_of(config.delta.record_width());
  state = storage_.add(GGML_TYPE_F32, static_cast<std::int64_t>(model.state_floats()));
}

}  // namespace giveway::train
