#include <atomic>
#include <cstring>
#include <future>
#include <numeric>
#include <set>

#include "base/error.h"
#include "device/machine.h"
#include "formats/model_files.h"
#include "kernels/tiling.h"
#include "model/model.h"

namespace giveway::model {
namespace {

using formats::StoredTensor;

/// Stored rows on their way into a tensor.
struct Transfer {
  const StoredTensor* from;
  kernels::Matrix to;
  std::int64_t to_row;
  bool interleaved;
};

/// Plans every tensor first, so that a model that is wrong or too large is refused before any of it is read.
class Loader {
 public:
  Loader(const formats::ModelFiles& files, const LoadOptions& options, Model& model)
      : files_(files), options_(options), model_(model), config_(model.config) {}

  void plan() {
    model_.embedding = matrix(pick("token_embd", "model.embed_tokens"));
    for (int index = 0; index < config_.layers; ++index) {
      const auto name = [&](std::string_view gguf, std::string_view folder) {
        return pick(fmt::format("blk.{}.{}", index, gguf), fmt::format("model.layers.{}.{}", index, folder));
      };
      model_.layers.push_back({.attention_norm = norm(name("attn_norm", "input_layernorm")),
                               .qkv = stack(index, {formats::kQuery, formats::kKey, formats::kValue}),
                               .output = stack(index, {formats::kOutput}),
                               .ffn_norm = norm(name("ffn_norm", "post_attention_layernorm")),
                               .gate_up = stack(index, {formats::kGate, formats::kUp}),
                               .down = stack(index, {formats::kDown})});
    }
    model_.final_norm = norm(pick("output_norm", "model.norm"));
    model_.head = config_.tied_head ? model_.embedding : matrix(pick("output", "lm_head"));
    rope_divisors_ = model_.storage.add(GGML_TYPE_F32, config_.head_dim / 2);
    model_.tuned_share = tuned_weights_ / weights_;

    for (const auto& entry : files_.tensors()) {
      const std::string& name = entry.first;
      const bool harmless = name == "rope_freqs.weight" || name == "lm_head.weight" || name.ends_with(".inv_freq");
      if (!harmless && !used_.contains(name))
        refuse("The tensor {} has no place in a {} model.", name, config_.family.model_type);
    }
  }

  void fill() {
    if (model_.storage.bytes() > device::memory_bytes()) {
      refuse("The weights need {} MiB, and there are {} MiB of memory. Use a smaller model or quantization.",
             model_.storage.bytes() >> 20, device::memory_bytes() >> 20);
    }
    model_.storage.allocate("the weights");
    std::atomic<std::size_t> next = 0;
    std::vector<std::future<void>> workers(options_.threads);
    for (std::future<void>& worker : workers) {
      worker = std::async(std::launch::async, [&] {
        for (std::size_t i = next++; i < transfers_.size(); i = next++) run(transfers_[i]);
      });
    }
    for (std::future<void>& worker : workers) worker.get();
    ggml_backend_tensor_set(rope_divisors_, config_.rope_divisors.data(), 0, ggml_nbytes(rope_divisors_));
    model_.rotation = {config_.rope_base, rope_divisors_, config_.context};
    model_.fingerprint = fmt::format("{:016x}", norms_hash_);
  }

 private:
  std::string pick(const std::string& gguf, const std::string& folder) const {
    return (files_.gguf() ? gguf : folder) + ".weight";
  }

  const StoredTensor& find(const std::string& name, std::int64_t columns, std::int64_t rows) {
    const auto found = files_.tensors().find(name);
    if (found == files_.tensors().end()) refuse("The tensor {} is missing.", name);
    const StoredTensor& tensor = found->second;
    if (tensor.columns != columns || tensor.rows != rows) {
      refuse("The tensor {} is {} by {}, where the model's settings call for {} by {}.", name, tensor.rows,
             tensor.columns, rows, columns);
    }
    used_.insert(name);
    return tensor;
  }

  Tensor* norm(const std::string& name) {
    const StoredTensor& stored = find(name, config_.width, 1);
    const std::vector<float> values = stored.read_floats();
    for (const char byte : bytes_of(values))
      norms_hash_ = (norms_hash_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;  // FNV-1a
    Tensor* tensor = model_.storage.add(GGML_TYPE_F32, config_.width);
    transfers_.push_back({&stored, {tensor}, 0, false});
    return tensor;
  }

  ggml_type type_for(const StoredTensor& stored) const {
    if (files_.gguf()) return stored.type;
    return stored.columns % ggml_blck_size(options_.quant) == 0 ? options_.quant : GGML_TYPE_F16;
  }

  /// Makes one matrix of sources that have the same type.
  kernels::Matrix join(std::span<Transfer> sources) {
    const ggml_type type = type_for(*sources.front().from);
    std::int64_t rows = 0;
    bool tiled = options_.set != nullptr;
    for (Transfer& source : sources) {
      source.to_row = rows;
      rows += source.from->rows;
      tiled = tiled && kernels::can_tile(type, source.from->columns, source.from->rows);
    }
    const kernels::Matrix part{model_.storage.add(type, sources.front().from->columns, rows),
                               tiled ? options_.set : nullptr};
    for (Transfer& source : sources) {
      source.to = part;
      transfers_.push_back(source);
    }
    const auto size = static_cast<double>(ggml_nelements(part.tensor));
    weights_ += size;
    tuned_weights_ += tiled ? size : 0;
    return part;
  }

  Weight matrix(const std::string& name) {
    Transfer source{.from = &find(name, config_.width, config_.vocabulary)};
    Weight weight;
    weight.append(join({&source, 1}));
    return weight;
  }

  Weight stack(int layer, std::initializer_list<Target> targets) {
    Weight weight;
    std::vector<Transfer> sources;
    for (const Target target : targets) {
      const formats::TargetNames& names = formats::kTargetNames[target];
      const StoredTensor& stored = find(pick(fmt::format("blk.{}.{}", layer, names.gguf),
                                             fmt::format("model.layers.{}.{}.{}", layer, names.module, names.peft)),
                                        config_.inputs(target), config_.outputs(target));
      if (!sources.empty() && type_for(stored) != type_for(*sources.back().from)) {
        weight.append(join(sources));
        sources.clear();
      }
      const bool rotated = target == formats::kQuery || target == formats::kKey;
      sources.push_back(
          {.from = &stored, .interleaved = rotated && files_.gguf() && config_.family.gguf_interleaves_heads});
    }
    weight.append(join(sources));
    return weight;
  }

  /// Converts a strip of rows at a time, so that loading needs little more memory than the result.
  void run(const Transfer& transfer) const {
    const StoredTensor& from = *transfer.from;
    Tensor* to = transfer.to.tensor;
    const std::size_t row_bytes = to->nb[1];
    const std::int64_t strip = std::lcm(config_.head_dim, 8 * kernels::kTileRows);
    std::vector<std::byte> rows;
    for (std::int64_t first = 0; first < from.rows; first += strip) {
      const std::int64_t count = std::min(strip, from.rows - first);
      rows.resize(count * row_bytes);
      if (from.type == to->type) {
        from.read_rows(first, count, rows.data());
      } else {
        ggml_quantize_chunk(to->type, from.read_floats(first, count).data(), rows.data(), 0, count, from.columns,
                            nullptr);
      }
      if (transfer.interleaved) {
        const std::vector<std::byte> stored = rows;
        for (std::int64_t row = 0; row < count; ++row) {
          std::memcpy(&rows[row * row_bytes], &stored[formats::interleaved_row(row, config_.head_dim) * row_bytes],
                      row_bytes);
        }
      }
      if (transfer.to.set) kernels::tile_rows(to->type, rows, from.columns);
      ggml_backend_tensor_set(to, rows.data(), (transfer.to_row + first) * row_bytes, rows.size());
    }
  }

  const formats::ModelFiles& files_;
  const LoadOptions& options_;
  Model& model_;
  const Config& config_;
  std::vector<Transfer> transfers_;
  std::set<std::string> used_;
  std::uint64_t norms_hash_ = 0xcbf29ce484222325;
  double weights_ = 0;
  Tensor* rope_divisors_ = nullptr;
  double tuned_weights_ = 0;
};

}  // namespace

Model load_model(const formats::ModelFiles& files, const LoadOptions& options) {
  const Config config = read_config(files);
  Model model{.config = config, .storage = device::Storage(9 * config.layers + 4), .name = options.name};
  if (options.quant == GGML_TYPE_F32) model.kv_type = GGML_TYPE_F32;
  if (kernels::can_tune_attention(config.head_dim, config.heads / config.kv_heads)) model.attention_set = options.set;
  const auto whole_panels = [&](Target target) { return config.outputs(target) % kernels::kPanel == 0; };
  if (std::ranges::all_of(formats::kTargets, whole_panels)) model.lora_set = options.set;

  Loader loader(files, options, model);
  loader.plan();
  loader.fill();
  return model;
}

}  // namespace giveway::model
