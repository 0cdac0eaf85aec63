#include "model/forward.h"

namespace giveway::model {

void Forward::add_embedding(std::span<const Token> tokens, Tensor* x) const {
  stages_.on(model_.embedding_device())
      .add({kEmbed, batch_.rows(), each_unit(100.0 * model_.config.width),
            [&model = model_, tokens, x](Graph& graph, int first, int count) {
              graph.copy(embed(graph, model, tokens.subspan(first, count)), graph.rows(x, first, count));
            }});
}

void Forward::add_layer(int layer, const LayerTensors& tensors, int first_wanted) const {
  const LayerWork work{model_, batch_, layer, tensors, first_wanted};
  stages_.on(work.device());
  add_project(work);
  stages_.add(std::visit([&](const auto& mixer) { return mixer.mix_stage(work, kinds_); }, work.weights().mixer));
  if (work.wanted_rows() > 0) add_feed(work);
}

void Forward::add_project(const LayerWork& work) const {
  const auto build = [work](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, first, count);
    const auto project = [&](const auto& mixer) {
      return mixer.project(blocks, blocks.rows(work.tensors.x), work.tensors.kv);
    };
    graph.copy(std::visit(project, work.weights().mixer), blocks.rows(work.tensors.mixer.projected));
  };
  stages_.add(product_stage(kinds_.project, batch_.rows(), work.weights().projection().size(), build));
}

// The mixer's output and the feed's begin() are one stage. It takes in finish() too, unless that is a stage of its own.
void Forward::add_feed(const LayerWork& work) const {
  const Layer& layer = work.weights();
  std::optional<Stage> finish_stage;
  if (work.tensors.y)
    finish_stage = std::visit([&](const auto& feed) { return feed.finish_stage(work, kinds_); }, layer.feed);
  const bool finishes = work.tensors.y && !finish_stage;

  const auto build = [work, &layer, finishes](Graph& graph, int first, int count) {
    const Blocks blocks = work.piece(graph, work.first_wanted + first, count);
    const LayerTensors& tensors = work.tensors;
    const FeedTensors begun = layer.begin_feed(blocks, blocks.rows(tensors.x), blocks.rows(tensors.mixer.mixed));
    if (tensors.feed.middle) {
      graph.copy(begun.middle, blocks.rows(tensors.feed.middle));
      graph.copy(begun.inner, blocks.rows(tensors.feed.inner));
    }
    if (!tensors.y) return;
    const auto finish = [&](const auto& feed) { return feed.finish(blocks, begun); };
    graph.copy(finishes ? std::visit(finish, layer.feed) : begun.middle, blocks.rows(tensors.y));
  };
  const auto feed_weights = [&](const auto& feed) {
    return feed.begin_weights() + (finishes ? feed.finish_weights() : 0);
  };
  const double weights = layer.output().size() + std::visit(feed_weights, layer.feed);
  stages_.add(product_stage(kinds_.feed, work.wanted_rows(), weights, build));
  if (finish_stage) stages_.add(std::move(*finish_stage));
}

}  // namespace giveway::model
