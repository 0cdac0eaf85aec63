#include "model/layer.h"

#include "model/blocks.h"
#include "model/layer_loader.h"

namespace giveway::model {
namespace {

// The one place where alternatives are chosen. They have no weights yet.

Mixer choose_mixer(const Config& config, int layer) {
  if (config.mixers[layer] == MixerKind::kDelta) return DeltaNet{};
  return Attention{};
}

Feed choose_feed(const Config& config) {
  if (config.family.experts) return ExpertFeed{};
  return DenseFeed{};
}

}  // namespace

bool Config::has(int layer, Target target) const {
  if (target == kLmHead) return layer == layers - 1;
  const auto adapts = [target](const auto& half) { return std::ranges::count(half.kAdaptable, target) > 0; };
  return std::visit(adapts, choose_mixer(*this, layer)) || std::visit(adapts, choose_feed(*this));
}

// The model's fingerprint is a stored format, and depends on the order of the norms here.
Layer Layer::load(const LayerLoader& from) {
  const Family& family = from.config().family;
  const auto load_norm = [&](std::string_view gguf, std::string_view folder) {
    return from.loader().add_stream_norm(from.name(gguf, folder));
  };
  const auto load_half = [&](auto& half) { half.load(from); };

  Layer layer;
  layer.mixer_norm = load_norm("attn_norm", "input_layernorm");
  layer.mixer = choose_mixer(from.config(), from.layer());
  std::visit(load_half, layer.mixer);
  if (family.post_norms) {
    layer.after_mixer_norm = load_norm("post_attention_norm", "post_attention_layernorm");
    layer.feed_norm = load_norm(family.gguf_feed_norm, "pre_feedforward_layernorm");
    layer.after_feed_norm = load_norm("post_ffw_norm", "post_feedforward_layernorm");
  } else {
    layer.feed_norm = load_norm(family.gguf_feed_norm, "post_attention_layernorm");
  }
  layer.feed = choose_feed(from.config());
  std::visit(load_half, layer.feed);
  return layer;
}

Tensor* Layer::forward(const Blocks& blocks, Tensor* x, const kernels::KvLayer& kv) const {
  Tensor* mixed =
      std::visit([&](const auto& half) { return half.mix(blocks, half.project(blocks, x, kv), kv); }, mixer);
  const FeedTensors begun = begin_feed(blocks, x, mixed);
  return std::visit([&](const auto& half) { return half.finish(blocks, begun); }, feed);
}

FeedTensors Layer::begin_feed(const Blocks& blocks, Tensor* x, Tensor* mixed) const {
  Tensor* middle = blocks.residual(output(), kOutput, {mixed}, after_mixer_norm, x);
  return {middle, std::visit([&](const auto& half) { return half.begin(blocks, middle); }, feed)};
}

const Weight& Layer::projection() const {
  return std::visit([](const auto& half) -> const Weight& { return half.projection; }, mixer);
}

const Weight& Layer::output() const {
  return std::visit([](const auto& half) -> const Weight& { return half.output; }, mixer);
}

bool Layer::keeps_feed_tensors(bool for_backward) const {
  return for_backward || std::visit([](const auto& half) { return half.kAlwaysKeepsTensors; }, feed);
}

}  // namespace giveway::model
