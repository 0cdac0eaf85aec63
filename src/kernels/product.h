#pragma once

#include "kernels/graph.h"

namespace giveway::kernels {

/// Frozen weights [inputs, outputs]. With a `set`, the bytes are tiles that only its kernels can read.
struct Matrix {
  Tensor* tensor = nullptr;
  const KernelSet* set = nullptr;
};

/// A product's input, and what it goes through first. The tuned product does that on its way, with no barrier.
struct Input {
  Tensor* x;
  Tensor* gain = nullptr;  ///< Of an RMS norm.
  float epsilon = 0;
  bool gated = false;  ///< x is a gate and then an up projection, and the input is silu(gate) * up.

  /// As nodes of its own.
  Tensor* tensor(Graph& graph) const;
};

/// input [inputs, tokens] -> [outputs, tokens], plus `addend` if there is one. The parts' outputs lie side by side.
Tensor* product(Graph& graph, std::span<const Matrix> parts, const Input& input, Tensor* addend = nullptr);

/// dy [outputs, tokens] -> [inputs, tokens], which is added to `sum` in place if there is one.
Tensor* product_backward(Graph& graph, Matrix weights, Tensor* dy, Tensor* sum = nullptr);

/// ids [tokens] -> the rows of the weights, [inputs, tokens]
Tensor* look_up(Graph& graph, Matrix weights, Tensor* ids);

}  // namespace giveway::kernels
