#include "train/tape.h"

#include <map>

namespace giveway::train {

Tape::Tape(const model::Model& model, TapeShape shape)
    : shape_(shape), storage_(7 * model.layers.size() + 32), layers_(model.layers.size()) {
  const model::Config& config = model.config;
  const int rows = shape.pages * kernels::kPageCells;
  const auto rows_of = [&](int width) { return storage_.add(GGML_TYPE_F32, width, rows); };
  // By a device's layers of attention that are run again, and by its such delta nets.
  std::map<std::pair<int, bool>, model::LayerTensors> shared;

  storage_.on(model.device(0));
  model::Tensor* x = rows_of(config.width);
  for (int index = 0; index < config.layers; ++index) {
    model::LayerTensors own;
    model::LayerTensors& tensors = keeps(index) ? own : shared[{model.device(index).index, config.is_delta(index)}];
    if (!tensors.mixed) tensors = model::add_activations(storage_, config, index, rows, true);
    tensors.kv = model.add_kv(storage_, index, shape.pages, model.kv_type, tensors.kv);

    Gradients sums = index > 0 && !model.hands_over(index - 1) ? gradients_.back() : Gradients{};
    if (!sums.d_x) {
      sums = {rows_of(config.width), {rows_of(config.query_width()), rows_of(config.qkv_width())}};
      if (config.family.experts) sums.experts = {rows_of(config.width), rows_of(config.routing.experts)};
      if (config.family.recurrent)
        sums.delta = {rows_of(config.delta.value_width()), rows_of(config.delta.input_width())};
    }
    gradients_.push_back(sums);

    tensors.x = x;
    storage_.on(model.device_after(index));
    if (index >= shape.first_layer || model.hands_over(index)) x = rows_of(config.width);
    tensors.y = x;
    layers_[index] = tensors;
  }
  logits = storage_.add(GGML_TYPE_F32, config.vocabulary, kHeadRows);
  d_head = rows_of(config.width);
  if (model.state_floats() == 0) return;
  storage_.on(device::cpu());
  records = rows_of(config.delta.record_width());
  state = storage_.add(GGML_TYPE_F32, static_cast<std::int64_t>(model.state_floats()));
}

}  // namespace giveway::train
