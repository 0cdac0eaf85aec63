#include "adapters/lora_config.h"

#include <set>

#include "base/error.h"

namespace giveway::adapters {

LoraConfig LoraConfig::of(const model::AdapterShape& shape, const model::Config& config) {
  if (shape.rank > kLargestRank || shape.alpha < kLeastAlpha || shape.alpha > kLargestAlpha) {
    refuse("A job cannot go on from an adapter of rank {} and alpha {}. It takes ranks to {}, and alphas of {} to {}.",
           shape.rank, shape.alpha, kLargestRank, kLeastAlpha, kLargestAlpha);
  }
  return {shape.rank, shape.alpha, targets_of(shape), config.layers - shape.first_layer()};
}

model::AdapterShape LoraConfig::shape(const model::Config& config) const {
  model::AdapterShape shape{rank, static_cast<float>(alpha), {}};
  for (int layer = std::max(0, config.layers - top_layers.value_or(config.layers)); layer < config.layers; ++layer) {
    for (const formats::Target target : targets) {
      if (config.has(layer, target)) shape.places.emplace_back(layer, target);
    }
  }
  if (shape.places.empty()) {
    throw Error(Fault::kInvalid,
                "'targets' names nothing that those layers of this model have. Experts and delta nets are not adapted.",
                "lora_config.targets");
  }
  return shape;
}

std::vector<formats::Target> targets_of(const model::AdapterShape& shape) {
  std::set<formats::Target> targets;
  for (const auto& place : shape.places) targets.insert(place.second);
  return {targets.begin(), targets.end()};
}

}  // namespace giveway::adapters
