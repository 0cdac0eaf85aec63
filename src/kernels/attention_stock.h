#pragma once

#include "kernels/attention.h"

/// The twins of the tuned attention kernels, from ggml's own operations.
namespace giveway::kernels::stock {

void store_kv(Graph& graph, const KvLayer& kv, Tensor* keys, Tensor* values, std::span<const Segment> segments);
Tensor* attend(Graph& graph, const KvLayer& kv, Tensor* queries, std::span<const Segment> segments);
void attend_backward(Graph& graph, const KvLayer& kv, Tensor* queries, Tensor* d_out, Tensor* d_qkv,
                     const Segment& segment);

}  // namespace giveway::kernels::stock
