#include "train/trainer.h"

#include <cmath>
#include <numeric>
#include <random>

#include "base/error.h"
#include "train/pass.h"

namespace giveway::train {
namespace {

/// The share of a preference pack's time that its reference pass takes, for progress.
constexpr double kReferenceShare = 0.2;

/// How much more than the reference the model prefers each pair's first sample, times beta.
std::vector<double> margins(const std::vector<double>& losses, const std::vector<double>& reference, double beta) {
  std::vector<double> margins;
  for (std::size_t i = 0; i < losses.size(); i += 2) {
    margins.push_back(beta * ((reference[i] - losses[i]) - (reference[i + 1] - losses[i + 1])));
  }
  return margins;
}

}  // namespace

double preference_loss(double margin) { return std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin))); }

std::shared_ptr<model::Adapter> new_adapter(const model::Model& model, model::AdapterShape shape, std::uint64_t seed) {
  auto adapter = std::make_shared<model::Adapter>(model, std::move(shape));
  std::mt19937_64 random(seed);
  for (const auto& [layer, target] : adapter->shape().places) {
    model::Tensor* a = adapter->pair(layer, target).a;
    std::vector<float> values(ggml_nelements(a));
    const double bound = 1 / std::sqrt(a->ne[0]);
    for (float& value : values)
      value = static_cast<float>(bound * (std::ldexp(static_cast<double>(random() >> 11), -52) - 1));
    ggml_backend_tensor_set(a, values.data(), 0, ggml_nbytes(a));
  }
  return adapter;
}

Trainer::Trainer(const model::Model& model, std::shared_ptr<model::Adapter> weights,
                 std::optional<Preference> preference, MemoryBudget budget, Runner run)
    : model_(model),
      weights_(std::move(weights)),
      preference_(std::move(preference)),
      plan_(model, weights_->shape(), budget),
      pack_pages_(plan_.pack_pages()),
      run_(std::move(run)),
      optimizer_(model, *weights_) {}

Loss Trainer::step(std::span<const Example> examples, double learning_rate) {
  const Loss loss = accumulate(examples);
  model::Stages measure = optimizer_.measure();
  run_(measure, 0);
  if (!std::isfinite(loss.sum) || !std::isfinite(optimizer_.norm())) {
    refuse("The {} is not finite at step {}. Try a lower learning rate.", std::isfinite(loss.sum) ? "gradient" : "loss",
           optimizer_.steps() + 1);
  }
  model::Stages update = optimizer_.update(learning_rate);
  run_(update, 0);
  return loss;
}

void Trainer::save(OptimizerState& state) {
  model::Stages stages = optimizer_.save(state);
  run_(stages, 0);
}

Loss Trainer::run_packs(std::span<const Example> examples, bool learn) {
  Loss loss;
  Pack samples;
  for (const Example& example : examples) {
    for (const Sample& sample : example) {
      samples.push_back(&sample);
      loss.count += preference_ ? 0.5 : sample.trained_tokens();
    }
  }
  // A pair's gradient needs both of its losses, so it stays in one pack.
  const std::size_t together = preference_ ? 2 : 1;
  for (std::span<const Sample* const> left = samples; !left.empty();) {
    std::size_t count = together;
    while (count < left.size() && Pass::pages_of(left.first(count + together)) <= pack_pages_) count += together;
    loss.sum +=
        run_pack(Pack(left.begin(), left.begin() + count), learn ? std::optional(1 / loss.count) : std::nullopt);
    left = left.subspan(count);
  }
  return loss;
}

double Trainer::run_pack(const Pack& pack, std::optional<double> weight) {
  const Tape& tape = tape_for(pack);
  double tokens = 0;
  for (const Sample* sample : pack) tokens += weight ? static_cast<double>(sample->tokens.size()) : 0;

  std::vector<double> reference;
  if (preference_) {
    Pass pass(model_, tape, pack, preference_->reference);
    run_(pass.forward(), kReferenceShare * tokens);
    tokens -= kReferenceShare * tokens;
    reference = pass.losses();
  }

  // A pair's loss is -log sigmoid(margin), whose slope is -sigmoid(-margin).
  const auto weigh = [&, each = weight.value_or(0)](const std::vector<double>& losses) {
    if (!preference_) return std::vector<double>(losses.size(), each);
    std::vector<double> weights;
    for (const double margin : margins(losses, reference, preference_->beta)) {
      const double pull = each * preference_->beta / (1 + std::exp(margin));
      weights.insert(weights.end(), {pull, -pull});
    }
    return weights;
  };
  Pass pass(model_, tape, pack, {{weights_}});
  run_(weight ? pass.forward_and_backward(optimizer_.gradients(), weigh) : pass.forward(), tokens);

  const std::vector<double> losses = pass.losses();
  if (!preference_) return std::accumulate(losses.begin(), losses.end(), 0.0);
  double sum = 0;
  for (const double margin : margins(losses, reference, preference_->beta)) {
    sum += preference_loss(margin);
  }
  return sum;
}

const Tape& Trainer::tape_for(const Pack& pack) {
  const TapeShape wanted = plan_.tape_for(std::max(Pass::pages_of(pack), pack_pages_));
  if (!tape_ || tape_->shape().pages < wanted.pages || tape_->shape().kept_layers < wanted.kept_layers) {
    tape_.emplace(model_, wanted).allocate();
  }
  return *tape_;
}

}  // namespace giveway::train
