#pragma once

#include <list>
#include <memory>
#include <span>

#include "infer/kv_pool.h"
#include "model/batch.h"

namespace giveway::infer {

/// Runs decode steps, each as one graph for each device on its way. It runs the last step's graphs again while they
/// still fit.
class Decoder {
 public:
  Decoder(const model::Model& model, const KvPool& pool);

  /// Runs each sequence's one unread token through the model. Gives a row of logits for each, until the next call.
  std::span<float> step(std::span<const Sequence* const> sequences, device::Lane& lane);
  /// Lets go of the last step's adapters.
  void forget();

 private:
  /// Neighbouring layers on one device. The first partition begins with the embedding, and the last ends with the head.
  struct Partition {
    const device::Device& device;
    int first;
    int end;
    device::Scratch scratch{device};
    std::unique_ptr<kernels::Graph> graph;
  };

  /// All of the batch that the graphs' shapes depend on.
  std::vector<int> layout() const;
  void build(Partition& partition);

  const model::Model& model_;
  const KvPool& pool_;
  std::list<Partition> partitions_;
  std::vector<int> layout_;

  // The graphs point into these.
  std::vector<model::AdapterSet> adapters_;
  model::Batch batch_;
  Tokens tokens_;
  std::vector<float> stream_;  ///< Between two partitions.
  std::vector<float> logits_;
};

}  // namespace giveway::infer
