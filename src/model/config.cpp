#include "model/config.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/fields.h"
#include "formats/model_files.h"

namespace giveway::model {
namespace {

constexpr std::array<Family, 1> kFamilies = {{
    {.model_type = "llama", .architecture = "llama", .gguf_interleaves_heads = true},
}};

// Past any real model, and small enough that products of two sizes fit an int.
constexpr int kMostLayers = 1024;
constexpr int kMostHeads = 1024;
constexpr int kLargest = 1 << 24;

Family family_named(std::string_view Family::* field, const std::string& name) {
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.*field == name) return family;
    known += (known.empty() ? "" : ", ") + std::string(family.*field);
  }
  refuse("The architecture '{}' is not supported. Supported: {}.", name, known);
}

template <typename T>
T required(const Fields& fields, const std::optional<T>& value, std::string_view key) {
  if (!value) fields.reject(key, "is missing");
  return *value;
}

/// Llama 3 slows the low frequencies by `factor`, keeps the high ones, and blends those between.
void scale_like_llama3(const Fields& rope, Config& config) {
  const auto setting = [&](const char* key) { return required(rope, rope.number(key, 1e-3, 1e9), key); };
  const double low = setting("low_freq_factor");
  for (std::size_t i = 0; i < config.rope_divisors.size(); ++i) {
    const double wavelength = 2 * std::numbers::pi * std::pow(config.rope_base, 2.0 * i / config.head_dim);
    const double turns = setting("original_max_position_embeddings") / wavelength;
    const double kept = std::clamp((turns - low) / std::max(setting("high_freq_factor") - low, 1e-9), 0.0, 1.0);
    config.rope_divisors[i] = static_cast<float>(1 / (kept + (1 - kept) / setting("factor")));
  }
}

Config from_folder(const formats::ModelFiles& files) {
  const Json json = files.json("config.json");
  const Fields fields(json, "config.json");
  const auto size = [&](const char* key, int most) { return required(fields, fields.integer(key, 1, most), key); };
  Config config{.family = family_named(&Family::model_type, fields.required_string("model_type")),
                .layers = size("num_hidden_layers", kMostLayers),
                .width = size("hidden_size", kLargest),
                .ffn_width = size("intermediate_size", kLargest),
                .heads = size("num_attention_heads", kMostHeads),
                .vocabulary = size("vocab_size", kLargest),
                .context = size("max_position_embeddings", kLargest),
                .tied_head = fields.boolean("tie_word_embeddings").value_or(false),
                .norm_epsilon = static_cast<float>(fields.number("rms_norm_eps", 0, 1).value_or(1e-6))};
  config.kv_heads = fields.integer("num_key_value_heads", 1, kMostHeads).value_or(config.heads);
  config.head_dim = fields.integer("head_dim", 2, kMostHeads).value_or(config.width / config.heads);

  fields.one_of("hidden_act", {"silu"});
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (fields.boolean(key).value_or(false)) fields.reject(key, "is set, which is not supported");
  }
  if (fields.has("quantization_config"))
    fields.reject("quantization_config", "is not supported. Use the unquantized model, or a GGUF file");

  const Fields rope = fields.object(fields.has("rope_parameters") ? "rope_parameters" : "rope_scaling");
  for (const Fields* holder : {&fields, &rope}) holder->number("partial_rotary_factor", 1, 1);
  config.rope_base =
      static_cast<float>((rope.has("rope_theta") ? rope : fields).number("rope_theta", 1, 1e12).value_or(1e4));
  const auto type = rope.one_of(rope.has("rope_type") ? "rope_type" : "type", {"default", "linear", "llama3"});
  config.rope_divisors.assign(config.head_dim / 2,
                              type == "linear" ? static_cast<float>(rope.number("factor", 1, 1e6).value_or(1)) : 1);
  if (type == "llama3") scale_like_llama3(rope, config);
  return config;
}

Config from_gguf(const formats::GgufFile& file, const formats::TensorIndex& tensors) {
  Config config{.family = family_named(&Family::architecture, file.string("general.architecture").value_or(""))};
  const std::string prefix = std::string(config.family.architecture) + ".";
  const auto size = [&](const std::string& key, int most, std::optional<int> usual = std::nullopt) {
    const double value = file.number(prefix + key).value_or(usual.value_or(0));
    if (value >= 1 && value <= most) return static_cast<int>(value);
    refuse("The key {}{} is missing, or is not from 1 to {}.", prefix, key, most);
  };
  config.layers = size("block_count", kMostLayers);
  config.width = size("embedding_length", kLargest);
  config.ffn_width = size("feed_forward_length", kLargest);
  config.heads = size("attention.head_count", kMostHeads);
  config.kv_heads = size("attention.head_count_kv", kMostHeads, config.heads);
  config.head_dim = size("attention.key_length", kMostHeads, config.width / config.heads);
  config.context = size("context_length", kLargest);
  config.norm_epsilon = static_cast<float>(file.number(prefix + "attention.layer_norm_rms_epsilon").value_or(1e-5));
  config.rope_base = static_cast<float>(file.number(prefix + "rope.freq_base").value_or(1e4));
  config.tied_head = !tensors.contains("output.weight");
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding == tensors.end()) refuse("The tensor token_embd.weight is missing.");
  config.vocabulary = static_cast<int>(std::min<std::int64_t>(embedding->second.rows, kLargest));

  if (file.number(prefix + "expert_count").value_or(0) > 0) refuse("Mixtures of experts are not supported.");
  if (size("rope.dimension_count", kMostHeads, config.head_dim) != config.head_dim) {
    refuse("{}rope.dimension_count rotates only part of each head, which is not supported.", prefix);
  }
  const std::string scaling = file.string(prefix + "rope.scaling.type").value_or("linear");
  if (scaling != "none" && scaling != "linear")
    refuse("The RoPE scaling '{}' is not supported. Supported: none, linear.", scaling);
  const double factor =
      file.number(prefix + "rope.scaling.factor").value_or(file.number(prefix + "rope.scale_linear").value_or(0));
  config.rope_divisors.assign(config.head_dim / 2, scaling == "linear" && factor > 0 ? static_cast<float>(factor) : 1);
  if (const auto stored = tensors.find("rope_freqs.weight"); stored != tensors.end()) {
    const std::vector<float> divisors = stored->second.read_floats();
    if (divisors.size() != config.rope_divisors.size()) refuse("The tensor rope_freqs.weight has the wrong size.");
    std::ranges::transform(divisors, config.rope_divisors, config.rope_divisors.begin(), std::multiplies());
  }
  return config;
}

}  // namespace

int Config::inputs(Target target) const {
  if (target == formats::kOutput) return query_width();
  return target == formats::kDown ? ffn_width : width;
}

int Config::outputs(Target target) const {
  if (target == formats::kQuery) return query_width();
  if (target == formats::kKey || target == formats::kValue) return kv_width();
  return target == formats::kGate || target == formats::kUp ? ffn_width : width;
}

Config read_config(const formats::ModelFiles& files) {
  Config config = files.gguf() ? from_gguf(*files.gguf(), files.tensors()) : from_folder(files);
  if (config.heads % config.kv_heads != 0)
    refuse("{} heads cannot share {} KV heads evenly.", config.heads, config.kv_heads);
  if (config.head_dim < 2 || config.head_dim > kMostHeads || config.head_dim % 2 != 0)
    refuse("A head size of {} is not supported.", config.head_dim);
  if (!(config.norm_epsilon >= 0)) refuse("The norm's epsilon is {}.", config.norm_epsilon);
  return config;
}

}  // namespace giveway::model
