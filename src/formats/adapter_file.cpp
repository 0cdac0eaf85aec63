#include "formats/adapter_file.h"

#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/fields.h"
#include "base/strings.h"
#include "formats/gguf_file.h"

namespace giveway::formats {
namespace {

/// How a format names the two tensors of a pair.
struct Naming {
  std::string (*stem)(int layer, Target target);
  std::string_view a;
  std::string_view b;
};

constexpr Naming kGguf = {[](int layer, Target target) -> std::string {
                            if (target == kLmHead) return "output.weight";
                            return fmt::format("blk.{}.{}.weight", layer, kTargetNames[target].gguf);
                          },
                          ".lora_a", ".lora_b"};
constexpr Naming kPeft = {[](int layer, Target target) -> std::string {
                            if (target == kLmHead) return "lm_head";
                            return fmt::format("layers.{}.{}.{}", layer, kTargetNames[target].module,
                                               kTargetNames[target].peft);
                          },
                          ".lora_A.weight", ".lora_B.weight"};
constexpr int kMostValues = 1'000'000'000;

constexpr std::string_view kPeftPrefix = "base_model.model.";
constexpr const char* kInstructionKey = "giveway.instruction";

/// Leaves the part of each name that is the same with a vision tower and without.
TensorIndex from_layers_on(const TensorIndex& tensors) {
  TensorIndex renamed;
  for (auto [name, tensor] : tensors) {
    for (const char* root : {"model.", "model.language_model.", "language_model.model."}) {
      const std::string before = std::string(kPeftPrefix) + root;
      if (name.starts_with(before + "layers.")) tensor.name = name.substr(before.size());
    }
    if (const std::size_t head = name.find("lm_head."); head != std::string::npos) tensor.name = name.substr(head);
    // PEFT saves the base's own output layer beside an adapter of it.
    if (tensor.name != "lm_head.base_layer.weight") renamed.emplace(tensor.name, tensor);
  }
  return renamed;
}

std::pair<int, Target> place_of(const StoredTensor& tensor, const Naming& naming) {
  const std::string& name = tensor.name;
  int layer = 0;
  std::from_chars(name.data() + std::min(name.find_first_of("0123456789"), name.size()), name.data() + name.size(),
                  layer);
  for (std::size_t index = 0; index < kTargetNames.size(); ++index) {
    const auto target = static_cast<Target>(index);
    const std::string stem = naming.stem(layer, target);
    if (name == stem + std::string(naming.a) || name == stem + std::string(naming.b)) return {layer, target};
  }
  refuse(
      "The adapter's tensor {} matches nothing that can be adapted: only LoRA on a layer's seven projections and on "
      "the output layer can.",
      name);
}

void read_pairs(const TensorIndex& tensors, const Naming& naming, AdapterFile& adapter) {
  std::set<std::pair<int, Target>> places;
  for (const auto& entry : tensors) places.insert(place_of(entry.second, naming));
  if (places.empty()) refuse("The adapter has no tensors.");
  double values = 0;  // Tensors may overlap in the file, or be quantized, so its size is no bound.
  for (const auto& entry : tensors)
    values += static_cast<double>(entry.second.rows) * static_cast<double>(entry.second.columns);
  if (values > kMostValues) refuse("The adapter has more than {} million values.", kMostValues / 1'000'000);

  for (const auto& [layer, target] : places) {
    const std::string stem = naming.stem(layer, target);
    const auto a = tensors.find(stem + std::string(naming.a));
    const auto b = tensors.find(stem + std::string(naming.b));
    if (a == tensors.end() || b == tensors.end()) refuse("The adapter has only one of the two tensors of {}.", stem);
    if (adapter.pairs.empty()) adapter.rank = static_cast<int>(a->second.rows);
    if (a->second.rows != adapter.rank || b->second.columns != adapter.rank) {
      refuse("The adapter's tensors of {} do not have the rank {}. Mixed ranks are not supported.", stem, adapter.rank);
    }
    adapter.pairs.push_back({layer, target, a->second.read_floats(), b->second.read_floats()});
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(adapter.pairs.back().a, finite) || !std::ranges::all_of(adapter.pairs.back().b, finite)) {
      refuse("The adapter's tensors of {} hold values that are not finite.", stem);
    }
  }
  std::ranges::sort(adapter.pairs, {},
                    [](const LoraPair& pair) { return std::tuple(pair.target == kLmHead, pair.layer, pair.target); });
}

enum class Order : std::uint8_t { kToGguf, kFromGguf };

std::vector<float> reordered_b(const LoraPair& pair, int rank, int head_dim, Order order) {
  const std::int64_t rows = std::ssize(pair.b) / rank;
  // Rows that are not whole heads belong to another base, which the check of shapes will say.
  if ((pair.target != kQuery && pair.target != kKey) || head_dim == 0 || rows % head_dim != 0) return pair.b;
  std::vector<float> moved(pair.b.size());
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t other = interleaved_row(row, head_dim);
    const auto [from, to] = order == Order::kToGguf ? std::pair(row, other) : std::pair(other, row);
    std::copy_n(&pair.b[from * rank], rank, &moved[to * rank]);
  }
  return moved;
}

void refuse_other_methods(const Fields& config) {
  if (config.string("peft_type").value_or("LORA") != "LORA") config.reject("peft_type", "must be LORA");
  if (config.string("bias").value_or("none") != "none") config.reject("bias", "must be none");
  if (config.boolean("use_dora").value_or(false)) config.reject("use_dora", "is set, and DoRA is not supported");
  if (const Json* start = config.find("init_lora_weights"); start && start->is_string()) {
    for (const char* method : {"pissa", "olora", "corda", "loftq", "lora_ga"}) {
      if (to_lower(start->get<std::string>()).starts_with(method)) {
        config.reject("init_lora_weights",
                      fmt::format("is {}, which also changes the base. Save it converted to plain LoRA", method));
      }
    }
  }
  for (const char* key : {"modules_to_save", "rank_pattern", "alpha_pattern", "layer_replication",
                          "trainable_token_indices", "alora_invocation_tokens", "target_parameters"}) {
    if (config.has(key) && !config.find(key)->empty())
      config.reject(key, "is set in the adapter, and is not supported");
  }
}

}  // namespace

AdapterFile read_gguf_adapter(const Path& path, int head_dim) {
  const GgufFile file(path);
  if (file.string("general.type") != "adapter" || file.string("adapter.type") != "lora") {
    refuse("{} is not a LoRA adapter: general.type must be adapter, and adapter.type lora.", file.name());
  }
  if (file.number("giveway.format").value_or(0) > kAdapterFormat) refuse("{} is from a newer Giveway.", file.name());
  if (file.is_array("adapter.alora.invocation_tokens"))
    refuse("{} is an activated LoRA, which is not supported.", file.name());
  TensorIndex tensors;
  file.index_into(tensors);
  AdapterFile adapter{.architecture = file.string("general.architecture").value_or(""),
                      .base_name = file.string("general.base_model.0.name").value_or(""),
                      .base_fingerprint = file.string("giveway.base_fingerprint").value_or(""),
                      .base_sketch = file.string("giveway.base_sketch").value_or("")};
  adapter.instruction = file.string(kInstructionKey);
  read_pairs(tensors, kGguf, adapter);
  for (LoraPair& pair : adapter.pairs) pair.b = reordered_b(pair, adapter.rank, head_dim, Order::kFromGguf);
  const double alpha = file.number("adapter.lora.alpha").value_or(0);
  if (!(std::abs(alpha) <= 1e9)) refuse("{}: adapter.lora.alpha is {}, which no adapter has.", file.name(), alpha);
  adapter.alpha = static_cast<float>(alpha != 0 ? alpha : adapter.rank);
  return adapter;
}

void write_gguf_adapter(const AdapterFile& adapter, int head_dim, const Sink& sink) {
  const gguf_context_ptr header(gguf_init_empty());
  gguf_set_val_str(header.get(), "general.type", "adapter");
  gguf_set_val_str(header.get(), "general.architecture", adapter.architecture.c_str());
  gguf_set_val_str(header.get(), "general.base_model.0.name", adapter.base_name.c_str());
  gguf_set_val_str(header.get(), "adapter.type", "lora");
  gguf_set_val_f32(header.get(), "adapter.lora.alpha", adapter.alpha);
  gguf_set_val_u32(header.get(), "giveway.format", kAdapterFormat);
  gguf_set_val_str(header.get(), "giveway.base_fingerprint", adapter.base_fingerprint.c_str());
  gguf_set_val_str(header.get(), "giveway.base_sketch", adapter.base_sketch.c_str());
  if (adapter.instruction) gguf_set_val_str(header.get(), kInstructionKey, adapter.instruction->c_str());

  const ggml_context_ptr shapes(
      ggml_init({.mem_size = 2 * adapter.pairs.size() * ggml_tensor_overhead(), .no_alloc = true}));
  for (const LoraPair& pair : adapter.pairs) {
    const auto add = [&](std::string_view ending, std::int64_t columns, std::int64_t rows) {
      const std::string name = kGguf.stem(pair.layer, pair.target) + std::string(ending);
      gguf_add_tensor(header.get(),
                      ggml_set_name(ggml_new_tensor_2d(shapes.get(), GGML_TYPE_F32, columns, rows), name.c_str()));
    };
    add(kGguf.a, std::ssize(pair.a) / adapter.rank, adapter.rank);
    add(kGguf.b, adapter.rank, std::ssize(pair.b) / adapter.rank);
  }
  std::string meta(gguf_get_meta_size(header.get()), '\0');
  gguf_get_meta_data(header.get(), meta.data());
  sink(meta);

  const auto write_aligned = [&](std::string_view bytes) {
    sink(bytes);
    sink(std::string(GGML_PAD(bytes.size(), GGUF_DEFAULT_ALIGNMENT) - bytes.size(), '\0'));
  };
  for (const LoraPair& pair : adapter.pairs) {
    write_aligned(bytes_of(pair.a));
    write_aligned(bytes_of(reordered_b(pair, adapter.rank, head_dim, Order::kToGguf)));
  }
}

AdapterFile read_peft_adapter(std::string_view config_json, const Path& weights) {
  const Json json = parse_json(config_json, "adapter_config.json");
  const Fields config(json, "adapter_config");
  refuse_other_methods(config);
  TensorIndex tensors;
  Metadata metadata = index_safetensors(weights, tensors);
  AdapterFile adapter{.base_name = config.string("base_model_name_or_path").value_or(""),
                      .base_fingerprint = metadata["giveway.base_fingerprint"],
                      .base_sketch = metadata["giveway.base_sketch"]};
  if (metadata.contains(kInstructionKey)) adapter.instruction = metadata[kInstructionKey];
  read_pairs(from_layers_on(tensors), kPeft, adapter);
  if (config.integer("r", 1).value_or(adapter.rank) != adapter.rank) {
    config.reject("r", fmt::format("does not match the weights, whose rank is {}", adapter.rank));
  }
  // Rank-stabilized LoRA divides by the rank's root. The default alpha is PEFT's.
  const double gain = config.boolean("use_rslora").value_or(false) ? std::sqrt(adapter.rank) : 1;
  adapter.alpha = static_cast<float>(gain * config.number("lora_alpha", 1e-6, 1e6).value_or(8));
  return adapter;
}

std::string peft_config(const AdapterFile& adapter) {
  std::set<std::string_view> modules;
  std::set<int> layers;
  for (const LoraPair& pair : adapter.pairs) {
    modules.insert(kTargetNames[pair.target].peft);
    if (pair.target != kLmHead) layers.insert(pair.layer);
  }
  Json config = {{"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"},    {"base_model_name_or_path", adapter.base_name},
                 {"r", adapter.rank},   {"lora_alpha", adapter.alpha}, {"lora_dropout", 0.0},
                 {"bias", "none"},      {"target_modules", modules}};
  if (!layers.empty()) config["layers_to_transform"] = layers;
  if (adapter.peft_root != "model.") config["exclude_modules"] = ".*vision.*";  // Its layers have the same names.
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void write_peft_weights(const AdapterFile& adapter, const Sink& sink) {
  std::vector<FloatTensor> tensors;
  for (const LoraPair& pair : adapter.pairs) {
    const std::string stem = std::string(kPeftPrefix) + (pair.target == kLmHead ? "" : adapter.peft_root) +
                             kPeft.stem(pair.layer, pair.target);
    tensors.push_back({stem + std::string(kPeft.a), adapter.rank, pair.a});
    tensors.push_back({stem + std::string(kPeft.b), std::ssize(pair.b) / adapter.rank, pair.b});
  }
  Metadata metadata = {{"format", "pt"},
                       {"giveway.base_fingerprint", adapter.base_fingerprint},
                       {"giveway.base_sketch", adapter.base_sketch}};
  if (adapter.instruction) metadata[kInstructionKey] = *adapter.instruction;
  write_safetensors(tensors, metadata, sink);
}

AdapterFile read_adapter(const Path& path, int head_dim) {
  if (!std::filesystem::is_directory(path)) return read_gguf_adapter(path, head_dim);
  return read_peft_adapter(read_file(path / "adapter_config.json"), path / "adapter_model.safetensors");
}

}  // namespace giveway::formats
