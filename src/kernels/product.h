#pragma once

#include "kernels/graph.h"

namespace giveway::kernels {

/// Frozen weights [inputs, outputs]. With a `set`, the bytes are tiles that only its kernels can read.
struct Matrix {
  Tensor* tensor = nullptr;
  const KernelSet* set = nullptr;
};

/// Whether weights of this type and shape have a tiled form.
bool can_tile(ggml_type type, std::int64_t outputs);

/// Rearranges rows of Q8_0 into tiles, in place.
void tile_rows(std::span<std::byte> rows, std::int64_t inputs);

/// x [inputs, tokens] -> [outputs, tokens]
Tensor* product(Graph& graph, Matrix weights, Tensor* x);

/// dy [outputs, tokens] -> [inputs, tokens], which is added to `sum` in place if there is one.
Tensor* product_backward(Graph& graph, Matrix weights, Tensor* dy, Tensor* sum = nullptr);

/// ids [tokens] -> the rows of the weights, [inputs, tokens]
Tensor* look_up(Graph& graph, Matrix weights, Tensor* ids);

}  // namespace giveway::kernels
