#pragma once

#include <functional>

#include "train/example.h"
#include "train/head_loss.h"

namespace giveway::train {

/// Some samples, packed side by side, on their way forward through the model and perhaps back.
class Pass {
 public:
  /// Gives each sample's weight in the loss, from the summed loss of each.
  using Weigh = std::function<std::vector<double>(const std::vector<double>& losses)>;

  /// The samples' pages must fit the tape.
  Pass(const model::Model& model, const Tape& tape, std::span<const Sample* const> samples, model::AdapterSet adapters);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  static int pages_for(int tokens) { return kernels::divide_up(tokens - 1, kernels::kPageCells); }
  static int pages_of(std::span<const Sample* const> samples);

  /// Call one of these, once. The second adds the gradient of the weighted loss to `gradients`.
  model::Stages& forward();
  model::Stages& forward_and_backward(const model::Adapter& gradients, Weigh weigh);

  /// Each sample's summed loss, once the stages have run.
  std::vector<double> losses() const;
  /// How many of each sample's trained tokens were not the likeliest.
  std::vector<int> misses() const;

 private:
  model::Forward forward_builder();
  void add_forward(bool keep);
  void add_seed();
  /// Only once every loss is known.
  float weight_of(int position);

  const model::Model& model_;
  const Tape& tape_;
  model::AdapterSet adapters_;
  std::vector<std::int32_t> pages_;
  model::Batch batch_;
  Tokens tokens_;
  HeadLoss head_;
  std::vector<std::size_t> sample_of_position_;
  std::vector<std::optional<int>> position_of_row_;
  Weigh weigh_;
  std::vector<double> weights_;
  model::Stages stages_;
};

}  // namespace giveway::train
