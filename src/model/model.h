#pragma once

#include <string>
#include <vector>

#include "device/device.h"
#include "kernels/rotation.h"
#include "model/config.h"
#include "model/weight.h"

namespace giveway::model {

struct Layer {
  Tensor* attention_norm = nullptr;
  Weight qkv;
  Weight output;
  Tensor* ffn_norm = nullptr;
  Weight gate_up;
  Weight down;
};

/// The one copy of the weights. Nothing changes it after loading, so every thread may use it.
struct Model {
  Config config;
  device::Storage storage;
  std::string name;
  /// Tells this base from others of its shape. It is a hash of the norms, which no quantization changes.
  std::string fingerprint;

  Weight embedding;
  std::vector<Layer> layers;
  Tensor* final_norm = nullptr;
  Weight head;
  kernels::Rotation rotation;

  /// The tuned kernels where the shapes allow them, else null. Each weight knows its own.
  const kernels::KernelSet* attention_set = nullptr;
  const kernels::KernelSet* lora_set = nullptr;
  double tuned_share = 0;  ///< Of the weights.
  ggml_type kv_type = GGML_TYPE_F16;

  /// Adds one layer's keys and values for `pages` pages to `into`.
  kernels::KvLayer add_kv(device::Storage& into, int pages) const {
    const auto add = [&] { return into.add(kv_type, config.head_dim, pages * kernels::kPageCells, config.kv_heads); };
    return {add(), add(), attention_set};
  }

  /// One token's keys and values in one layer.
  std::size_t kv_bytes() const { return 2 * ggml_row_size(kv_type, config.kv_width()); }
};

struct LoadOptions {
  std::string name;
  ggml_type quant = GGML_TYPE_Q8_0;  ///< For safetensors. With f32, keys and values are f32 too.
  const kernels::KernelSet* set = nullptr;
  int threads = 1;
};

Model load_model(const formats::ModelFiles& files, const LoadOptions& options);

}  // namespace giveway::model
