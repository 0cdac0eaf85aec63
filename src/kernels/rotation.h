#pragma once

#include "kernels/attention.h"

namespace giveway::kernels {

/// RoPE, which turns each value of a head's first half with its partner in the second.
class Rotation {
 public:
  Rotation() = default;
  /// `divisors` has one for each of a head's frequencies, and must be filled.
  Rotation(float base, Tensor* divisors, int context);

  /// Rotates qkv [query_width + 2 kv_width], writes its keys and values to their cells, and returns its queries.
  Tensor* rotate_and_store(Graph& graph, const KvLayer& kv, Tensor* qkv, std::span<const Segment> segments) const;
  /// The gradients of the queries and keys in d_qkv, from before their rotation.
  Tensor* backward(Graph& graph, Tensor* d_qkv, std::int64_t kv_width, std::span<const Segment> segments) const;

 private:
  Tensor* stock(Graph& graph, Tensor* qkv, std::int64_t kv_width, std::span<const Segment> segments,
                bool backward) const;

  /// A position's angles are those of a multiple of this, plus those of the rest. So the tables are small at any
  /// context.
  static constexpr int kStep = 256;

  float base_ = 0;
  Tensor* divisors_ = nullptr;
  int context_ = 0;
  int head_dim_ = 0;
  // A row is a position's cosines, then its sines.
  std::vector<float> coarse_;
  std::vector<float> fine_;
};

}  // namespace giveway::kernels
