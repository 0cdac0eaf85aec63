#include "train/adamw.h"

#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace giveway::train {
namespace {

using model::Graph;
using model::Tensor;

constexpr double kBeta1 = 0.9;
constexpr double kBeta2 = 0.999;
constexpr double kEpsilon = 1e-8;
constexpr double kLargestNorm = 1;
constexpr std::size_t kNodes = 32;
constexpr double kRowWork = 100.0 * model::Adapter::kRowValues;

}  // namespace

AdamW::AdamW(const model::Model& model, model::Adapter& weights)
    : weights_(weights),
      gradients_(model, weights.shape()),
      mean_(model, weights.shape()),
      variance_(model, weights.shape()),
      squares_(rows()) {}

model::Stages AdamW::measure() {
  model::Stages stages(kNodes);
  stages.add({model::kNorm, rows(), model::each_unit(kRowWork), [this](Graph& graph, int first, int count) {
                Tensor* squares = ggml_sqr(graph.context(), graph.rows(gradients_.values(), first, count));
                graph.output(ggml_sum_rows(graph.context(), squares), &squares_[first]);
              }});
  return stages;
}

double AdamW::norm() const { return std::sqrt(std::accumulate(squares_.begin(), squares_.end(), 0.0)); }

model::Stages AdamW::update(double learning_rate) {
  ++steps_;
  const auto clip = static_cast<float>(std::min(1.0, kLargestNorm / (norm() + 1e-6)));
  const std::array<double, 7> exact = {learning_rate,
                                       kBeta1,
                                       kBeta2,
                                       kEpsilon,
                                       /* weight decay */ 0,
                                       1 / (1 - std::pow(kBeta1, steps_)),
                                       1 / (1 - std::pow(kBeta2, steps_))};
  const auto build = [this, clip, settings = std::vector<float>(exact.begin(), exact.end())](Graph& graph, int first,
                                                                                             int count) {
    ggml_context* context = graph.context();
    const auto part = [&](const model::Adapter& of) {
      const std::size_t row_bytes = of.values()->nb[1];
      return ggml_view_2d(context, of.values(), model::Adapter::kRowValues, count, row_bytes, first * row_bytes);
    };
    Tensor* weights = part(weights_);
    weights->flags |= GGML_TENSOR_FLAG_PARAM;
    Tensor* clipped = ggml_scale_inplace(context, part(gradients_), clip);
    graph.run(ggml_opt_step_adamw(context, weights, clipped, part(mean_), part(variance_), graph.input(settings)));
    graph.run(ggml_fill_inplace(context, part(gradients_), 0));
  };
  model::Stages stages(kNodes);
  stages.add({model::kUpdate, rows(), model::each_unit(kRowWork), build});
  return stages;
}

model::Stages AdamW::save(OptimizerState& state) const {
  state.steps = steps_;
  model::Stages stages(kNodes);
  const auto add = [&](const model::Adapter& from, std::vector<float>& to) {
    to.resize(ggml_nelements(from.values()));
    stages.add({model::kMove, rows(), model::each_unit(kRowWork), [&from, &to](Graph&, int first, int count) {
                  const std::size_t row_bytes = from.values()->nb[1];
                  ggml_backend_tensor_get(from.values(), &to[first * model::Adapter::kRowValues], first * row_bytes,
                                          count * row_bytes);
                }});
  };
  add(weights_, state.weights);
  add(mean_, state.mean);
  add(variance_, state.variance);
  return stages;
}

void AdamW::restore(const OptimizerState& state) {
  for (const std::vector<float>* values : {&state.weights, &state.mean, &state.variance}) {
    if (std::ssize(*values) != ggml_nelements(weights_.values())) fail("The checkpoint does not have the job's shape.");
  }
  steps_ = state.steps;
  weights_.upload(state.weights);
  mean_.upload(state.mean);
  variance_.upload(state.variance);
}

}  // namespace giveway::train
