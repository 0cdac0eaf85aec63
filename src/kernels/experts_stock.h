#pragma once

#include "kernels/experts.h"

namespace giveway::kernels::stock {

// The experts from ggml's own operations, for devices other than the CPU.

/// x [width, tokens] -> what all of each token's experts make of it
Tensor* mix_experts(Graph& graph, const Experts& experts, Tensor* logits, Tensor* x);

/// As the other add_experts_backward(), for the experts from `first` on. It reads `logits` now, to find their tokens.
void add_experts_backward(Graph& graph, const Experts& experts, Tensor* logits, int first, int count, Tensor* x,
                          Tensor* dy, Tensor* dx, Tensor* d_log_weights);

}  // namespace giveway::kernels::stock
