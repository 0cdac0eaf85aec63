#pragma once

#include <optional>

#include "infer/kv_pool.h"
#include "model/batch.h"

namespace giveway::infer {

/// Runs decode steps, each as one graph. On the tuned path it runs the last step's graph again while that still fits.
class Decoder {
 public:
  Decoder(const model::Model& model, const KvPool& pool) : model_(model), pool_(pool) {}

  /// Runs each sequence's one unread token through the model. Gives a row of logits for each, until the next call.
  std::span<float> step(std::span<const Sequence* const> sequences, device::Lane& lane);
  /// Lets go of the last step's adapters.
  void forget();

 private:
  bool fits(std::span<const Sequence* const> sequences) const;
  void build();

  const model::Model& model_;
  const KvPool& pool_;
  device::Scratch scratch_;
  std::unique_ptr<kernels::Graph> graph_;
  int spans_ = 0;
  // The graph points into these.
  std::vector<model::AdapterSet> adapters_;
  model::Batch batch_;
  Tokens tokens_;
  std::vector<float> logits_;
};

}  // namespace giveway::infer
