#include "train/tape.h"

namespace giveway::train {

Tape::Tape(const model::Model& model, TapeShape shape)
    : shape_(shape), storage_(7 * model.layers.size() + 16), layers_(model.layers.size()) {
  const model::Config& config = model.config;
  const auto rows_of = [&](int width) { return storage_.add(GGML_TYPE_F32, width, shape.pages * kernels::kPageCells); };
  const auto activations = [&] {
    return model::LayerTensors{.kv = model.add_kv(storage_, shape.pages),
                               .queries = rows_of(config.query_width()),
                               .mixed = rows_of(config.query_width()),
                               .fed = {rows_of(config.width), rows_of(2 * config.ffn_width)}};
  };

  const model::LayerTensors shared = keeps(0) ? model::LayerTensors{} : activations();
  model::Tensor* x = rows_of(config.width);
  for (int index = 0; index < config.layers; ++index) {
    layers_[index] = keeps(index) ? activations() : shared;
    layers_[index].x = x;
    if (index >= shape.first_layer) x = rows_of(config.width);
    layers_[index].y = x;
  }
  logits = storage_.add(GGML_TYPE_F32, config.vocabulary, kHeadRows);
  d_head = rows_of(config.width);
  d_x = rows_of(config.width);
  d_mixed = rows_of(config.query_width());
  d_qkv = rows_of(config.qkv_width());
}

}  // namespace giveway::train
