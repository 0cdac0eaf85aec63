#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "train/adamw.h"
#include "train/example.h"
#include "train/memory_plan.h"
#include "train/objective.h"

namespace giveway::train {

/// What a Runner is told of its stages.
struct RunOptions {
  double tokens = 0;  ///< What they count as, in a job's progress.
  /// If they stopped halfway, the optimizer's state could not be saved. So a job that is interrupted still runs them.
  bool must_finish = false;
};

/// Runs stages to their end, somewhere, and returns then.
using Runner = std::function<void(model::Stages& stages, const RunOptions& options)>;

/// A loss summed over trained tokens, or over preference pairs.
struct Loss {
  double sum = 0;
  double count = 0;

  double mean() const { return sum / count; }
  Loss& operator+=(const Loss& other) {
    sum += other.sum;
    count += other.count;
    return *this;
  }
};

/// -log sigmoid(margin)
double preference_loss(double margin);

/// A fresh adapter as PEFT makes one: A is uniform within 1 / sqrt(inputs), and B is zero.
std::shared_ptr<model::Adapter> new_adapter(const model::Model& model, model::AdapterShape shape, std::uint64_t seed);

/// Samples that go through the model side by side.
using Pack = std::vector<const Sample*>;

/// The examples' samples in order, in packs of up to `pages` pages, or more where that is too few for one.
std::vector<Pack> packs_of(std::span<const Example> examples, const Objective& objective, int pages);

/// Turns examples into stages and hands them to a Runner. It allocates and plans on its caller's thread, and shares
/// nothing with serving but the frozen weights. On the tuned path its results depend neither on how the stages are
/// cut, nor on how samples are packed, nor on the memory plan.
class Trainer {
 public:
  /// `reference` is the model that training starts from, which DPO measures against.
  Trainer(const model::Model& model, std::shared_ptr<model::Adapter> weights, Objective objective,
          model::AdapterSet reference, MemoryBudget budget, Runner run);

  const model::Adapter& weights() const { return *weights_; }
  const AdamW& optimizer() const { return optimizer_; }

  /// Adds the gradient of the examples' mean loss to the optimizer's.
  Loss accumulate(std::span<const Example> examples) { return run_packs(examples, true); }
  /// One optimizer step. If the loss or gradient is not finite it fails, and leaves the weights as they were.
  Loss step(std::span<const Example> examples, double learning_rate);
  Loss evaluate(std::span<const Example> examples) { return run_packs(examples, false); }

  void save(OptimizerState& state);
  void restore(const OptimizerState& state) { optimizer_.restore(state); }

 private:
  Loss run_packs(std::span<const Example> examples, bool learn);
  /// Each gives the pack's summed loss. With a `weight` it also adds the gradient, times that.
  double run_pack(const Supervised& objective, const Pack& pack, std::optional<double> weight);
  double run_pack(const Dpo& objective, const Pack& pack, std::optional<double> weight);
  const Tape& tape_for(const Pack& pack);

  const model::Model& model_;
  std::shared_ptr<model::Adapter> weights_;
  Objective objective_;
  model::AdapterSet reference_;
  MemoryPlan plan_;
  int pack_pages_;
  Runner run_;
  AdamW optimizer_;
  std::optional<Tape> tape_;
};

}  // namespace giveway::train
