#include "model/backward.h"

namespace giveway::model {

void Backward::add_layer(int layer, const LayerTensors& tensors, const LayerGradients& gradients, Tensor* dx) const {
  const LayerWork work{
      .model = model_, .batch = batch_, .layer = layer, .tensors = tensors, .adapter_gradients = &adapter_gradients_};
  const Layer& weights = work.weights();
  stages_.on(work.device());
  std::visit(
      [&](const auto& feed) { feed.add_backward_stages(stages_, work, gradients.of_feed(feed), gradients.d_stream); },
      weights.feed);
  add_feed(work, gradients);

  const bool mixer_is_frozen = std::visit([](const auto& mixer) { return mixer.kAdaptable.empty(); }, weights.mixer);
  if (mixer_is_frozen && !dx) return;
  std::visit([&](const auto& mixer) { mixer.add_backward_stages(stages_, work, gradients.of_mixer(mixer)); },
             weights.mixer);
  add_project(work, gradients, dx);
}

// Back through the feed and the mixer's output: d_stream becomes the gradient of the middle, and d_mixed is written.
void Backward::add_feed(const LayerWork& work, const LayerGradients& gradients) const {
  const Layer& layer = work.weights();
  const auto build = [work, &layer, gradients](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, first, count);
    Tensor* dy = blocks.rows(gradients.d_stream);
    const auto through_feed = [&](const auto& feed) {
      return feed.backward(blocks, blocks.rows(work.tensors.feed), gradients.of_feed(feed), dy);
    };
    Tensor* d_middle = ggml_add(graph.context(), std::visit(through_feed, layer.feed), dy);
    Tensor* mixed = blocks.rows(work.tensors.mixer.mixed);
    Tensor* d_mixed = blocks.residual_backward(layer.output(), kOutput, {mixed}, layer.after_mixer_norm, d_middle);

    graph.copy(d_mixed, blocks.rows(gradients.of_any_mixer().d_mixed));
    graph.copy(d_middle, blocks.rows(gradients.d_stream));
    std::visit([&](const auto& mixer) { mixer.begin_backward(blocks, work.tensors.mixer, gradients.of_mixer(mixer)); },
               layer.mixer);
  };
  const double feed_weights = std::visit([](const auto& feed) { return feed.backward_weights(); }, layer.feed);
  add_product(kFeedBackward, work, layer.output().size() + feed_weights, build);
}

void Backward::add_project(const LayerWork& work, const LayerGradients& gradients, Tensor* dx) const {
  const auto build = [work, gradients, dx](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, first, count);
    Tensor* x = blocks.rows(work.tensors.x);
    Tensor* d_projected = blocks.rows(gradients.of_any_mixer().d_projected);
    const auto backward = [&](const auto& mixer) {
      return mixer.project_backward(blocks, x, d_projected, dx != nullptr);
    };
    Tensor* through_mixer = std::visit(backward, work.weights().mixer);
    if (!dx) return;
    Tensor* d_middle = blocks.rows(gradients.d_stream);
    if (dx == gradients.d_stream) {
      graph.run(ggml_add_inplace(graph.context(), d_middle, through_mixer));
    } else {
      graph.copy(ggml_add(graph.context(), d_middle, through_mixer), blocks.rows(dx));
    }
  };
  add_product(kProjectBackward, work, work.weights().projection().size(), build);
}

void Backward::add_product(StageKind kind, const LayerWork& work, double weights, decltype(Stage::build) build) const {
  // Off the CPU each piece dequantizes and transposes the weights, which takes as long as this many rows do.
  constexpr int kRowsOfTransposing = 64;
  Stage stage = product_stage(kind, batch_.rows(), weights, std::move(build));
  if (!work.device().is_cpu()) stage.grain = kRowsOfTransposing;
  stages_.add(std::move(stage));
}

}  // namespace giveway::model
