// Which stored tensor is which weight, in GGUF's names and in Hugging Face's.
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "device/split.h"
#include "model/loader.h"

namespace giveway::model {
namespace {

using Source = Loader::Source;

class Builder {
 public:
  Builder(const formats::ModelFiles& files, const LoadOptions& options, Model& model)
      : files_(files),
        set_(options.set),
        model_(model),
        config_(model.config),
        family_(config_.family),
        loader_(files, options, model) {
    for (const char* root : {"model.language_model.", "language_model.model."}) {
      if (loader_.has(std::string(root) + "embed_tokens.weight")) root_ = root;
    }
  }

  /// Gives every tensor its place, and returns the bytes of each layer. The embedding and the head count with theirs.
  std::vector<std::size_t> plan() {
    const auto table = [&](const std::string& name) {
      return loader_.stack({{name, config_.width, config_.vocabulary}});
    };
    loader_.use(model_.embedding_device());
    model_.embedding = table(pick("token_embd.weight", root_ + "embed_tokens.weight"));
    std::vector<std::size_t> bytes(config_.layers);
    std::size_t counted = 0;
    const auto count_with = [&](std::size_t& layer) {
      layer += model_.storage.bytes() - counted;
      counted = model_.storage.bytes();
    };
    count_with(config_.tied_head ? bytes.back() : bytes.front());
    for (layer_ = 0; layer_ < config_.layers; ++layer_) {
      loader_.use(model_.device(layer_));
      Layer& layer = model_.layers.emplace_back();
      layer.mixer_norm = stream_norm(name("attn_norm", "input_layernorm"));
      config_.is_delta(layer_) ? add_delta_net(layer) : add_attention(layer);
      add_feed(layer);
      count_with(bytes[layer_]);
    }
    model_.final_norm = stream_norm(pick("output_norm.weight", root_ + "norm.weight"));
    const std::string head =
        pick("output.weight", root_.starts_with("language") ? "language_model.lm_head.weight" : "lm_head.weight");
    model_.head = config_.tied_head ? model_.embedding : table(head);
    count_with(bytes.back());
    refuse_strangers();
    return bytes;
  }

  void build() {
    plan();
    loader_.fill();
    model_.global_rotation = {config_.rope, config_.context};
    if (config_.window > 0) model_.sliding_rotation = {config_.sliding_rope, config_.context};
    model_.fingerprint = fmt::format("{:016x}", norms_hash_);
  }

 private:
  std::string pick(const std::string& gguf, const std::string& folder) const { return files_.gguf() ? gguf : folder; }

  std::string name(std::string_view gguf, std::string_view folder, std::string_view ending = ".weight") const {
    return pick(fmt::format("blk.{}.{}{}", layer_, gguf, ending),
                fmt::format("{}layers.{}.{}{}", root_, layer_, folder, ending));
  }

  Source source_of(Target target, std::string_view ending = ".weight") const {
    const formats::TargetNames& names = formats::kTargetNames[target];
    return {name(names.gguf, fmt::format("{}.{}", names.module, names.peft), ending), config_.inputs(target),
            config_.outputs(target), target <= kKey && files_.gguf() && family_.gguf_interleaves_heads};
  }

  std::vector<float> gains(const std::string& name, int width) {
    std::vector<float> values = loader_.read({name, width, 1});
    if (family_.norms_add_one && !files_.gguf()) std::ranges::for_each(values, [](float& value) { value += 1; });
    return values;
  }

  Tensor* stream_norm(const std::string& name) {
    const std::vector<float> values = gains(name, config_.width);
    norms_hash_ = fnv_hash(bytes_of(values), norms_hash_);
    return loader_.add(values);
  }

  void add_attention(Layer& layer) {
    layer.projection = loader_.stack({source_of(kQuery), source_of(kKey), source_of(kValue)});
    layer.output = loader_.stack({source_of(kOutput)});
    layer.heads = {config_.heads, config_.kv_heads, config_.head_dim, family_.gated_attention, config_.norm_epsilon};
    if (family_.head_norms) {
      layer.heads.query_gain = loader_.add(gains(name("attn_q_norm", "self_attn.q_norm"), config_.head_dim));
      layer.heads.key_gain = loader_.add(gains(name("attn_k_norm", "self_attn.k_norm"), config_.head_dim));
    }
    if (!family_.qkv_bias) return;
    std::vector<float> bias;
    for (const Target target : {kQuery, kKey, kValue}) {
      std::ranges::copy(loader_.read({source_of(target, ".bias").name, config_.outputs(target), 1}),
                        std::back_inserter(bias));
    }
    layer.bias = loader_.add(bias);
  }

  void add_delta_net(Layer& layer) {
    const kernels::DeltaShape& shape = config_.delta;
    std::vector<Source> sources;
    // Newer GGUF files store each of these pairs as one tensor.
    const auto add_pair = [&](std::string_view joined, const Source& first, const Source& second) {
      const Source both{name(joined, joined), config_.width, first.rows + second.rows};
      loader_.has(both.name) ? sources.push_back(both) : void(sources.insert(sources.end(), {first, second}));
    };
    add_pair("attn_qkv_gate", {name("attn_qkv", "linear_attn.in_proj_qkv"), config_.width, shape.channels()},
             {name("attn_gate", "linear_attn.in_proj_z"), config_.width, shape.value_width()});
    add_pair("ssm_beta_alpha", {name("ssm_beta", "linear_attn.in_proj_b"), config_.width, shape.value_heads},
             {name("ssm_alpha", "linear_attn.in_proj_a"), config_.width, shape.value_heads});
    layer.projection = loader_.stack(sources);
    layer.output = loader_.stack({{name("ssm_out", "linear_attn.out_proj"), shape.value_width(), config_.width}});

    const std::vector<float> by_channel =
        loader_.read({name("ssm_conv1d", "linear_attn.conv1d"), shape.taps, shape.channels()});
    std::vector<float> by_tap(by_channel.size());
    for (std::size_t i = 0; i < by_channel.size(); ++i)
      by_tap[i % shape.taps * shape.channels() + i / shape.taps] = by_channel[i];
    std::vector<float> rates = loader_.read({name("ssm_a", "linear_attn.A_log", ""), shape.value_heads, 1});
    if (!files_.gguf()) std::ranges::for_each(rates, [](float& rate) { rate = -std::exp(rate); });
    loader_.use(device::cpu());
    layer.delta = {shape,
                   loader_.add(by_tap),
                   loader_.add(rates),
                   loader_.add(loader_.read({name("ssm_dt.bias", "linear_attn.dt_bias", ""), shape.value_heads, 1})),
                   loader_.add(loader_.read({name("ssm_norm", "linear_attn.norm"), shape.value_dim, 1})),
                   config_.norm_epsilon,
                   std::exchange(state_floats_, state_floats_ + shape.state_floats()),
                   set_};
    loader_.use(model_.device(layer_));
  }

  void add_feed(Layer& layer) {
    const std::string after_mixer = name("post_attention_norm", "post_attention_layernorm");
    if (family_.post_norms) {
      layer.output_norm = stream_norm(after_mixer);
      layer.ffn_norm = stream_norm(name("ffn_norm", "pre_feedforward_layernorm"));
      layer.down_norm = stream_norm(name("post_ffw_norm", "post_feedforward_layernorm"));
    } else {
      layer.ffn_norm = stream_norm(family_.recurrent ? after_mixer : name("ffn_norm", "post_attention_layernorm"));
    }
    if (family_.experts) {
      layer.gate_up = loader_.stack({{name("ffn_gate_inp", "mlp.gate"), config_.width, config_.routing.experts}}, true);
      layer.experts = {config_.routing, experts_of(kGate), experts_of(kUp), experts_of(kDown)};
    } else {
      layer.gate_up = loader_.stack({source_of(kGate), source_of(kUp)});
      layer.down = loader_.stack({source_of(kDown)});
    }
  }

  kernels::Matrix experts_of(Target target) {
    const formats::TargetNames& names = formats::kTargetNames[target];
    const std::int64_t rows = config_.outputs(target);
    std::vector<Source> sources(files_.gguf() ? 1 : config_.routing.experts);
    for (int index = 0; Source& source : sources) {
      source = {name(fmt::format("{}_exps", names.gguf), fmt::format("mlp.experts.{}.{}", index++, names.peft)),
                config_.inputs(target), rows * config_.routing.experts / std::ssize(sources)};
    }
    return loader_.join(sources, rows);
  }

  /// A tensor that has no place would have changed the numbers, unless it is of a vision tower or a drafting layer.
  void refuse_strangers() const {
    const std::string drafting = fmt::format("blk.{}.", config_.layers);
    const bool drafts = loader_.has(drafting + "nextn.eh_proj.weight");
    for (const auto& entry : files_.tensors()) {
      const std::string& name = entry.first;
      const bool harmless = name == "rope_freqs.weight" || name.ends_with("lm_head.weight") ||
                            name.ends_with(".inv_freq") || name.starts_with("mtp.") ||
                            (drafts && name.starts_with(drafting)) || (config_.has_vision && !name.starts_with(root_));
      if (!harmless && !loader_.uses(name))
        refuse("The tensor {} has no place in a {} model.", name, family_.model_type);
    }
  }

  const formats::ModelFiles& files_;
  const kernels::KernelSet* set_;
  Model& model_;
  const Config& config_;
  const Family& family_;
  Loader loader_;
  std::string root_ = "model.";  ///< Of the text model's tensors in a folder.
  int layer_ = 0;
  std::size_t state_floats_ = 0;
  std::uint64_t norms_hash_ = fnv_hash("");
};

Model empty_model(const Config& config, const LoadOptions& options, device::Devices devices) {
  return {config, device::Storage(20 * config.layers + 8), std::move(devices), options.name};
}

device::Devices devices_of_layers(const formats::ModelFiles& files, const Config& config, const LoadOptions& options) {
  device::Devices devices(config.layers, &device::cpu());
  if (options.devices.empty()) return devices;
  Model trial = empty_model(config, options, devices);
  std::vector<device::Room> rooms;
  for (const device::Device* each : options.devices) rooms.push_back({each->name, each->free_bytes()});
  const std::vector<int> counts = split_layers(Builder(files, options, trial).plan(), rooms, options.device_layers);
  for (std::size_t i = 0; i < counts.size(); ++i) devices.insert(devices.end(), counts[i], options.devices[i]);
  return {devices.end() - config.layers, devices.end()};
}

}  // namespace

Model load_model(const formats::ModelFiles& files, const LoadOptions& options) {
  const Config config = read_config(files);
  Model model = empty_model(config, options, devices_of_layers(files, config, options));
  if (options.quant == GGML_TYPE_F32) model.kv_type = GGML_TYPE_F32;
  if (kernels::can_tune_attention(config.head_dim, config.heads / config.kv_heads) &&
      config.rope.dims() % kernels::kPanel == 0) {
    model.attention_set = options.set;
  }
  const auto whole_panels = [&](Target target) {
    return config.outputs(target) % kernels::kPanel == 0 && config.inputs(target) % kernels::kPanel == 0;
  };
  if (std::ranges::all_of(formats::kTargets, whole_panels)) model.lora_set = options.set;
  Builder(files, options, model).build();
  return model;
}

}  // namespace giveway::model
