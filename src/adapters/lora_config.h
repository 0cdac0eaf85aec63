#pragma once

#include <optional>
#include <vector>

#include "model/adapter.h"

namespace giveway::adapters {

// What a job may ask for.
constexpr int kLargestRank = 512;
constexpr double kLeastAlpha = 1e-3;
constexpr double kLargestAlpha = 1e4;

/// The shape of an adapter that is to be trained, in terms that hold for any model.
struct LoraConfig {
  int rank = 16;
  double alpha = 32;
  std::vector<formats::Target> targets{formats::kTargets.begin(), formats::kTargets.end()};
  std::optional<int> top_layers;

  /// For a job that goes on from an adapter. Refuses one that is past a job's limits.
  static LoraConfig of(const model::AdapterShape& shape, const model::Config& config);
  /// Refuses targets that those layers do not have.
  model::AdapterShape shape(const model::Config& config) const;
};

/// Each once, in order.
std::vector<formats::Target> targets_of(const model::AdapterShape& shape);

}  // namespace giveway::adapters
