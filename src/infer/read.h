#pragma once

#include <functional>

#include "infer/kv_pool.h"
#include "model/batch.h"
#include "model/stages.h"

namespace giveway::infer {

/// Takes the logits that follow the token at `position`.
using LogitsSink = std::function<void(int position, std::span<float> logits)>;

/// One batch of prompt tokens on its way through the layers. It writes only pages that its sequences alone hold, and
/// changes nothing else until the last stage is done, so it can be dropped at any point. The sequences' tokens and
/// pages must stay as they are meanwhile.
class Read {
 public:
  /// The tokens that one sequence has in the batch.
  struct Chunk {
    const Sequence* sequence;
    int rows;         ///< From the sequence's first unread token on.
    int logits_from;  ///< The first position whose logits are wanted.
    LogitsSink sink;
    State state;  ///< Where it leaves the recurrent state. The sequence's own is only read.
  };

  Read(const model::Model& model, const KvPool& pool, std::vector<Chunk> chunks);
  Read(const Read&) = delete;
  Read& operator=(const Read&) = delete;

  model::Stages& stages() { return stages_; }
  const Chunk& chunk_of(const Sequence& sequence) const {
    return *std::ranges::find(chunks_, &sequence, &Chunk::sequence);
  }

  /// Hands over the logits of the piece that just ran, if it had any.
  void deliver();

 private:
  struct Wanted {
    const Chunk* chunk;
    int position;
    int row;
  };

  void add_logits(const model::Model& model, kernels::Tensor* x);

  std::vector<Chunk> chunks_;
  model::Batch batch_;
  Tokens tokens_;
  device::Storage storage_;
  model::Stages stages_;
  std::vector<Wanted> wanted_;
  std::span<const Wanted> ready_;
  std::vector<float> logits_;
};

}  // namespace giveway::infer
