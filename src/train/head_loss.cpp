#include "train/head_loss.h"

#include <cmath>

namespace giveway::train {
namespace {

using model::Graph;
using model::Tensor;

constexpr int kStrip = 256;  // Entries of the vocabulary in a unit of a stage.

}  // namespace

void HeadLoss::add_position(int row, Token target) {
  rows_.push_back(row);
  targets_.push_back(target);
}

double HeadLoss::loss(int position) const {
  return margins_[position] - std::log(static_cast<double>(top_probabilities_[position]));
}

void HeadLoss::add_stages(model::Stages& stages, bool backward) {
  margins_.resize(rows_.size());
  top_probabilities_.resize(rows_.size());
  const model::Config& config = model_.config;
  const int strips = kernels::divide_up(config.vocabulary, kStrip);
  const int blocks = kernels::divide_up(positions(), kHeadRows);

  for (int index = 0; index < blocks; ++index) {
    const auto block = static_cast<int>(std::int64_t{positions()} * index / blocks);
    const auto rows = static_cast<int>(std::int64_t{positions()} * (index + 1) / blocks - block);
    // Some strips of the head, and the block's logits for them.
    const auto strip = [this, rows](Graph& graph, int first, int count) {
      const int entries = std::min(count * kStrip, model_.config.vocabulary - first * kStrip);
      return std::pair(model_.head.strip(graph, first * kStrip, entries),
                       graph.columns(graph.rows(tape_.logits, 0, rows), first * kStrip, entries));
    };
    const auto work = model::each_unit(2.0 * kStrip * config.width * (rows + model::kRowsOfOverhead));

    stages.add({model::kHead, strips, work, [this, strip, block, rows](Graph& graph, int first, int count) {
                  const auto [weights, logits] = strip(graph, first, count);
                  Tensor* x = ggml_get_rows(graph.context(), tape_.layer(model_.config.layers - 1).y,
                                            graph.input(std::span(rows_).subspan(block, rows)));
                  graph.copy(weights.product(graph, model::norm(model_, x, model_.final_norm)), logits);
                }});
    stages.add({model::kSoftmax, rows, model::each_unit(100.0 * config.vocabulary),
                [this, block, backward](Graph& graph, int first, int count) {
                  softmax(graph, block, first, count, backward);
                }});
    if (!backward) continue;
    stages.add({model::kHeadBackward, strips, work, [this, strip, block, rows](Graph& graph, int first, int count) {
                  const auto [weights, d_logits] = strip(graph, first, count);
                  Tensor* sum = graph.rows(tape_.d_head, block, rows);
                  if (first == 0) graph.run(ggml_fill_inplace(graph.context(), sum, 0));
                  weights.backward(graph, d_logits, sum);
                }});
  }
}

// The gradient of the logits is the probabilities, less 1 at the target.
void HeadLoss::softmax(Graph& graph, int block, int first, int count, bool backward) {
  const kernels::Context context = graph.context();
  Tensor* logits = graph.rows(tape_.logits, first, count);
  // As [1, vocabulary, count], so that operations on rows reach one entry of each position.
  const auto entries = [&](Tensor* matrix) { return ggml_reshape_3d(context, matrix, 1, matrix->ne[0], count); };
  const auto at = [&](Tensor* matrix, Tensor* ids) { return ggml_get_rows(context, entries(matrix), ids); };
  Tensor* targets = graph.input(std::span(targets_).subspan(block + first, count), count);
  Tensor* tops = ggml_reshape_2d(context, ggml_argmax(context, logits), 1, count);

  graph.output(ggml_sub(context, at(logits, tops), at(logits, targets)), &margins_[block + first]);
  Tensor* probabilities = ggml_soft_max_inplace(context, logits);
  graph.output(at(probabilities, tops), &top_probabilities_[block + first]);
  if (backward) {
    graph.run(ggml_set_rows(context, entries(probabilities),
                            ggml_scale_bias(context, at(probabilities, targets), 1, -1), targets));
  }
}

}  // namespace giveway::train
