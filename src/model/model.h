#pragma once

#include <string>
#include <vector>

#include "device/storage.h"
#include "model/config.h"
#include "model/weight.h"

namespace giveway::model {

/// What a family or a kind of layer lacks is null or empty.
struct Layer {
  Tensor* mixer_norm = nullptr;
  Weight projection;  ///< Queries, keys and values; or a delta net's inputs.
  Tensor* bias = nullptr;
  kernels::QueryHeads heads;
  kernels::DeltaNet delta;
  Weight output;
  Tensor* output_norm = nullptr;

  Tensor* ffn_norm = nullptr;
  Weight gate_up;  ///< Or the router, before experts.
  Weight down;
  kernels::Experts experts;
  Tensor* down_norm = nullptr;
};

/// The one copy of the weights. Nothing changes it after loading, so every thread may use it.
struct Model {
  Config config;
  device::Storage storage;
  device::Devices devices;  ///< Of each layer. The head is with the last.
  std::string name;
  /// Tells this base from others of its shape. It is a hash of the norms, which no quantization changes.
  std::string fingerprint;

  Weight embedding;
  std::vector<Layer> layers;
  Tensor* final_norm = nullptr;
  Weight head;
  kernels::Rotation global_rotation;
  kernels::Rotation sliding_rotation;

  /// For layers on the CPU: the tuned kernels where the shapes allow them, else null. Each weight knows its own.
  const kernels::KernelSet* attention_set = nullptr;
  const kernels::KernelSet* lora_set = nullptr;
  double tuned_share = 0;             ///< Of the weights.
  ggml_type kv_type = GGML_TYPE_F16;  ///< Of training, and of serving unless it is told otherwise.

  const device::Device& device(int layer) const { return *devices[layer]; }
  const device::Device& head_device() const { return *devices.back(); }
  const device::Device& embedding_device() const { return config.tied_head ? head_device() : device(0); }
  /// Where a layer's output is needed.
  const device::Device& device_after(int layer) const { return device(std::min(layer + 1, config.layers - 1)); }
  bool hands_over(int layer) const { return &device_after(layer) != &device(layer); }
  bool all_on_cpu() const { return head_device().is_cpu(); }
  /// Each device that has layers, with their number, in the layers' order.
  std::vector<std::pair<const device::Device*, int>> layers_by_device() const {
    std::vector<std::pair<const device::Device*, int>> counts;
    for (const device::Device* each : devices) {
      if (counts.empty() || counts.back().first != each) counts.emplace_back(each, 0);
      ++counts.back().second;
    }
    return counts;
  }

  const kernels::Rotation& rotation(int layer) const {
    return config.mixers[layer] == Mixer::kSliding ? sliding_rotation : global_rotation;
  }

  /// Adds keys and values for `pages` pages to `into`, unless the layer is a delta net. `shared` gives ones to reuse.
  kernels::KvLayer add_kv(device::Storage& into, int layer, int pages, ggml_type type,
                          const kernels::KvLayer& shared = {}) const {
    if (config.is_delta(layer)) return {};
    const auto add = [&](Tensor* given) {
      return given ? given
                   : into.on(device(layer)).add(type, config.head_dim, pages * kernels::kPageCells, config.kv_heads);
    };
    return {add(shared.keys), add(shared.values), device(layer).is_cpu() ? attention_set : nullptr,
            config.attention_scale, config.mixers[layer] == Mixer::kSliding ? config.window : kernels::kNoWindow};
  }

  /// One token's keys and values, in all layers.
  std::size_t kv_bytes(ggml_type type) const {
    return 2 * ggml_row_size(type, config.kv_width()) * (config.layers - config.count(Mixer::kDelta));
  }
  /// One sequence's recurrent state, in all layers.
  std::size_t state_floats() const {
    return config.family.recurrent ? config.count(Mixer::kDelta) * config.delta.state_floats() : 0;
  }
};

struct LoadOptions {
  std::string name;
  ggml_type quant = GGML_TYPE_Q8_0;  ///< For safetensors. With f32, keys and values are f32 too.
  const kernels::KernelSet* set = nullptr;
  int threads = 1;
  device::Devices devices;           ///< Other than the CPU.
  std::optional<int> device_layers;  ///< How many of the last layers go to them. By default, all that fit.
};

Model load_model(const formats::ModelFiles& files, const LoadOptions& options);

}  // namespace giveway::model
