#pragma once

#include <variant>

#include "model/attention.h"
#include "model/delta_net.h"
#include "model/dense_feed.h"
#include "model/expert_feed.h"

namespace giveway::model {

/// How a layer lets tokens see one another. Every alternative has these members:
///
///     kAdaptable                   The projections that LoRA can adapt
///     projection, output, load     Its products on the way in and out, and all its other weights
///     add_activations              The tensors that pass between its stages
///     Gradients, add_gradients     The same for its backward stages
///     add_kv, kv_bytes             Its keys and values, and their size for one token
///     state_floats                 Its part of a sequence's recurrent state
///     project, project_backward    Work on each row alone. The backward gives null unless dx is wanted
///     mix, mix_stage               Work across rows, as a block and as a stage
///     begin_backward               Work on each row alone, as soon as its d_mixed is stored
///     add_backward_stages          The backward of mix: d_mixed -> d_projected
///     add_read_work                What mix costs
using Mixer = std::variant<Attention, DeltaNet>;

/// What a layer does to each token alone. Every alternative has these members:
///
///     kAdaptable, load             As for a mixer
///     inner_width                  Of the result of begin
///     kAlwaysKeepsTensors          Whether its FeedTensors are stored even where no backward pass follows
///     Gradients, add_gradients     The tensors that pass between its backward stages
///     begin, finish                Its forward, cut where the backward pass keeps a tensor. finish adds the stream
///     finish_stage                 A stage that takes the place of finish, if it has one. y starts as the middle
///     add_backward_stages          Any stages that must run before backward
///     backward                     dy -> the gradient of the middle, without the stream's own dy
///     *_weights                    How many weights begin, finish and backward each multiply a row by
///     add_read_work                What its forward costs
using Feed = std::variant<DenseFeed, ExpertFeed>;

template <typename Variant>
struct GradientsOf;
template <typename... Alternatives>
struct GradientsOf<std::variant<Alternatives...>> {
  using Type = std::variant<typename Alternatives::Gradients...>;
};

/// What a layer's backward stages leave for each other. Each has at least the batch's rows.
struct LayerGradients {
  Tensor* d_stream;  ///< [width]: dy at first, then the gradient of the middle
  GradientsOf<Mixer>::Type mixer;
  GradientsOf<Feed>::Type feed;

  MixerGradients of_any_mixer() const {
    return std::visit([](const MixerGradients& common) { return common; }, mixer);
  }
  template <typename Alternative>
  const auto& of_mixer(const Alternative&) const {
    return std::get<typename Alternative::Gradients>(mixer);
  }
  template <typename Alternative>
  const auto& of_feed(const Alternative&) const {
    return std::get<typename Alternative::Gradients>(feed);
  }
};

/// A layer is
///
///     projected = mixer.project(x)
///     mixed     = mixer.mix(projected)
///     middle    = x + mixer.output(mixed)
///     inner     = feed.begin(middle)
///     y         = feed.finish(middle, inner)
///
/// Every tensor is f32 with a row for each token.
struct Layer {
  Mixer mixer;
  Feed feed;
  // The gains of the norms on each half's input.
  Tensor* mixer_norm = nullptr;
  Tensor* feed_norm = nullptr;
  // Those of the norms on what each half adds to the stream, or null.
  Tensor* after_mixer_norm = nullptr;
  Tensor* after_feed_norm = nullptr;

  static Layer load(const LayerLoader& from);

  /// The whole layer in one graph: x -> y
  Tensor* forward(const Blocks& blocks, Tensor* x, const kernels::KvLayer& kv) const;
  /// From the mixer's result to the feed's begin().
  FeedTensors begin_feed(const Blocks& blocks, Tensor* x, Tensor* mixed) const;

  const Weight& projection() const;
  const Weight& output() const;
  /// Whether its FeedTensors are stored between stages.
  bool keeps_feed_tensors(bool for_backward) const;
};

}  // namespace giveway::model
