#include "kernels/graph.h"

#include <ggml-backend.h>

namespace giveway::kernels {
namespace {

/// Memory for the descriptions of tensors. It is reused from graph to graph, so its pages stay resident.
void* thread_arena(std::size_t bytes) {
  thread_local std::unique_ptr<std::max_align_t[]> arena;
  thread_local std::size_t capacity = 0;
  if (bytes > capacity) {
    arena = std::make_unique_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
    capacity = bytes;
  }
  return arena.get();
}

}  // namespace

Graph::Graph(std::size_t max_nodes) {
  const std::size_t bytes = 2 * max_nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(max_nodes, false);
  context_ = ggml_init({.mem_size = bytes, .mem_buffer = thread_arena(bytes), .no_alloc = true});
  nodes_ = ggml_new_graph_custom(context_, max_nodes, false);
}

Graph::~Graph() { ggml_free(context_); }

Tensor* Graph::run(Tensor* node) const {
  ggml_build_forward_expand(nodes_, node);
  return node;
}

void Graph::output(Tensor* node, void* to) {
  ggml_set_output(node);
  if (node->view_src) ggml_set_output(node->view_src);
  outputs_.emplace_back(run(node), to);
}

Tensor* Graph::rows(Tensor* matrix, std::int64_t first, std::int64_t count) const {
  if (count == matrix->ne[1]) return matrix;
  return ggml_view_2d(context_, matrix, matrix->ne[0], count, matrix->nb[1], first * matrix->nb[1]);
}

Tensor* Graph::columns(Tensor* matrix, std::int64_t first, std::int64_t count) const {
  if (count == matrix->ne[0]) return matrix;
  return ggml_view_2d(context_, matrix, count, matrix->ne[1], matrix->nb[1], first * matrix->nb[0]);
}

Tensor* Graph::heads(Tensor* matrix, std::int64_t first, std::int64_t head_dim, std::int64_t count) const {
  return ggml_view_3d(context_, matrix, head_dim, count, matrix->ne[1], head_dim * matrix->nb[0], matrix->nb[1],
                      first * matrix->nb[0]);
}

void Graph::upload() const {
  for (const auto& [tensor, values] : inputs_) {
    if (tensor->data) ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));  // An unused input has no place.
  }
}

void Graph::download() const {
  for (const auto& [tensor, to] : outputs_) ggml_backend_tensor_get(tensor, to, 0, ggml_nbytes(tensor));
}

}  // namespace giveway::kernels
