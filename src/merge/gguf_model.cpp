#include "merge/gguf_model.h"

#include "base/fields.h"
#include "merge/gguf_vocabulary.h"

namespace giveway::merge {
namespace {

/// Writes the keys under an architecture's name.
struct ArchitectureKeys {
  gguf_context* header;
  std::string_view architecture;

  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture, name); }
  void size(std::string_view name, int value) const { gguf_set_val_u32(header, key(name).c_str(), value); }
  void number(std::string_view name, double value) const {
    gguf_set_val_f32(header, key(name).c_str(), static_cast<float>(value));
  }
};

void add_rope_keys(const ArchitectureKeys& keys, const model::Config& config) {
  using Kind = model::RopeScaling::Kind;
  keys.size("rope.dimension_count", config.rope.dims());
  keys.number("rope.freq_base", config.rope.base);
  const auto& [kind, stretch] = config.rope_scaling;
  if (kind == Kind::kLlama3 || (kind == Kind::kLinear && stretch.factor == 1)) return;  // Llama 3's is a tensor.
  gguf_set_val_str(keys.header, keys.key("rope.scaling.type").c_str(), kind == Kind::kYarn ? "yarn" : "linear");
  keys.number("rope.scaling.factor", stretch.factor);
  if (kind != Kind::kYarn) return;
  keys.size("rope.scaling.original_context_length", static_cast<int>(stretch.original));
  keys.number("rope.scaling.yarn_beta_slow", stretch.slow);
  keys.number("rope.scaling.yarn_beta_fast", stretch.fast);
}

/// By their period if they have one, which is all that older readers know.
void add_layer_kinds(const ArchitectureKeys& keys, const model::Config& config, const char* period_key,
                     const char* list_key) {
  const auto period =
      static_cast<int>(std::ranges::find(config.mixers, model::MixerKind::kGlobal) - config.mixers.begin()) + 1;
  model::Config periodic = config;
  periodic.set_mixers(period);
  if (periodic.mixers == config.mixers) return keys.size(period_key, period);
  std::vector<std::int8_t> is_local(config.layers);
  for (int layer = 0; layer < config.layers; ++layer)
    is_local[layer] = config.mixers[layer] == model::MixerKind::kGlobal ? 0 : 1;
  gguf_set_arr_data(keys.header, keys.key(list_key).c_str(), GGUF_TYPE_BOOL, is_local.data(), is_local.size());
}

void add_delta_keys(const ArchitectureKeys& keys, const model::Config& config) {
  keys.size("ssm.conv_kernel", config.delta.taps);
  keys.size("ssm.state_size", config.delta.key_dim);
  keys.size("ssm.group_count", config.delta.key_heads);
  keys.size("ssm.time_step_rank", config.delta.value_heads);
  keys.size("ssm.inner_size", config.delta.value_width());
  add_layer_kinds(keys, config, "full_attention_interval", "attention.recurrent_layers");
  std::array<std::int32_t, 4> sections{};
  std::ranges::copy(rope_sections(config), sections.begin());
  gguf_set_arr_data(keys.header, keys.key("rope.dimension_sections").c_str(), GGUF_TYPE_INT32, sections.data(),
                    sections.size());
}

void add_settings(gguf_context* header, const model::Config& config) {
  const model::Family& family = config.family;
  gguf_set_val_str(header, "general.architecture", std::string(family.architecture).c_str());
  const ArchitectureKeys keys{header, family.architecture};
  keys.size("vocab_size", config.vocabulary);
  keys.size("block_count", config.layers);
  keys.size("context_length", config.context);
  keys.size("embedding_length", config.width);
  keys.size("feed_forward_length", config.ffn_width);
  keys.size("attention.head_count", config.heads);
  keys.size("attention.head_count_kv", config.kv_heads);
  keys.size("attention.key_length", config.head_dim);
  keys.size("attention.value_length", config.head_dim);
  keys.number("attention.layer_norm_rms_epsilon", config.norm_epsilon);
  add_rope_keys(keys, config);
  if (family.experts) {
    keys.size("expert_count", config.routing.experts);
    keys.size("expert_used_count", config.routing.used);
    keys.size("expert_feed_forward_length", config.ffn_width);
  }
  if (family.recurrent) {
    add_delta_keys(keys, config);
  } else if (config.window > 0 && family.global_every > 1) {
    keys.size("attention.sliding_window", config.window);
    keys.number("rope.freq_base_swa", config.sliding_rope.base);
    add_layer_kinds(keys, config, "attention.sliding_window_pattern", "attention.sliding_window_pattern");
  }
}

/// Those that describe the base's file, and would be false of this one.
void remove_stale_keys(gguf_context* header) {
  for (std::int64_t id = gguf_get_n_kv(header); id-- > 0;) {
    const std::string key = gguf_get_key(header, id);
    const auto starts = [&](const char* start) { return key.starts_with(start); };
    constexpr std::array kStale = {
        "split.",      "quantize.",        "general.alignment",    "general.base_model.",    "general.source.",
        "general.url", "general.repo_url", "general.quantized_by", "tokenizer.chat_template"};
    if (std::ranges::any_of(kStale, starts)) gguf_remove_key(header, key.c_str());
  }
}

}  // namespace

gguf_context_ptr gguf_keys(const Description& description, const Quant& quant) {
  gguf_context_ptr owner(gguf_init_empty());
  gguf_context* header = owner.get();
  if (const formats::GgufFile* file = description.source.files.gguf()) {
    gguf_set_kv(header, file->header());
    remove_stale_keys(header);
  } else {
    add_settings(header, description.source.config);
    add_vocabulary(description, header);
  }
  gguf_set_val_str(header, "general.type", "model");
  gguf_set_val_str(header, "general.name", description.name.c_str());
  gguf_set_val_str(header, "general.description", description.card.c_str());
  gguf_set_val_u32(header, "general.file_type", quant.file_type);
  gguf_set_val_u32(header, "general.quantization_version", GGML_QNT_VERSION);
  gguf_set_val_str(header, formats::kGgufMergeKey, description.mark.c_str());
  if (const auto& id = description.base_id) {
    gguf_set_val_u32(header, "general.base_model.count", 1);
    gguf_set_val_str(header, "general.base_model.0.name", id->c_str());
    gguf_set_val_str(header, "general.base_model.0.repo_url", ("https://huggingface.co/" + *id).c_str());
  }
  if (const auto& source = description.chat_template)
    gguf_set_val_str(header, "tokenizer.chat_template", source->c_str());
  gguf_set_val_bool(header, "tokenizer.ggml.add_bos_token", description.adds_bos());
  if (const std::optional<Token> end = description.end_of_turn(); end && end != description.prompter.tokenizer().eos())
    gguf_set_val_u32(header, "tokenizer.ggml.eot_token_id", *end);

  const model::UsualSampling& sampling = description.sampling;
  const ArchitectureKeys keys{header, "general.sampling"};
  gguf_set_val_i32(header, keys.key("top_k").c_str(), sampling.top_k);
  keys.number("temp", sampling.temperature);
  keys.number("top_p", sampling.top_p);
  keys.number("min_p", sampling.min_p);
  keys.number("penalty_repeat", sampling.repeat_penalty);
  return owner;
}

void drop_drafting_layer(gguf_context* keys, LazyTensors& tensors, const model::Config& config) {
  const ArchitectureKeys architecture{keys, config.family.architecture};
  if (gguf_remove_key(keys, architecture.key("nextn_predict_layers").c_str()) < 0) return;
  architecture.size("block_count", config.layers);
  std::erase_if(tensors, [&](const auto& entry) {
    return entry.first.starts_with("blk.") && std::stoi(entry.first.substr(4)) >= config.layers;
  });
}

void write_gguf_model(const gguf_context* keys, const LazyTensors& tensors, const model::Config& config,
                      const Quant& quant, const formats::Sink& sink) {
  const gguf_context_ptr header(gguf_init_empty());
  gguf_set_kv(header.get(), keys);
  const ggml_context_ptr shapes(ggml_init({.mem_size = tensors.size() * ggml_tensor_overhead(), .no_alloc = true}));
  for (const auto& [name, tensor] : tensors) {
    const std::vector<std::int64_t> sizes(tensor.shape.rbegin(), tensor.shape.rend());
    ggml_tensor* shape = ggml_new_tensor(shapes.get(), quant.in_gguf(name, tensor, config),
                                         static_cast<int>(sizes.size()), sizes.data());
    gguf_add_tensor(header.get(), ggml_set_name(shape, name.c_str()));
  }
  std::string meta(gguf_get_meta_size(header.get()), '\0');
  gguf_get_meta_data(header.get(), meta.data());
  sink(meta);
  for (const auto& [name, tensor] : tensors) {
    const ggml_type type = quant.in_gguf(name, tensor, config);
    write_tensor(tensor, type, sink);
    const std::size_t bytes = tensor.rows() * ggml_row_size(type, tensor.columns());
    sink(std::string(GGML_PAD(bytes, GGUF_DEFAULT_ALIGNMENT) - bytes, '\0'));
  }
}

}  // namespace giveway::merge
