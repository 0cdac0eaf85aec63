#include "kernels/graph.h"

#include <utility>

namespace giveway::kernels {

thread_local Graph::Arena Graph::spare_;

Graph::Graph(std::size_t max_nodes, Site site) : site_(site), arena_(std::exchange(spare_, {})) {
  const std::size_t bytes = 2 * max_nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(max_nodes, false);
  if (bytes > arena_.bytes)
    arena_ = {std::make_unique_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1), bytes};
  context_ = ggml_init({.mem_size = bytes, .mem_buffer = arena_.memory.get(), .no_alloc = true});
  nodes_ = ggml_new_graph_custom(context_, max_nodes, false);
}

Graph::~Graph() {
  ggml_free(context_);
  if (arena_.bytes > spare_.bytes) spare_ = std::move(arena_);
}

Tensor* Graph::run(Tensor* node) const {
  ggml_build_forward_expand(nodes_, node);
  return node;
}

void Graph::copy(Tensor* from, Tensor* to) {
  ggml_backend_buffer_t buffer = whole_of(to)->buffer;
  if (on_cpu() ? ggml_backend_buffer_is_host(buffer)
               : ggml_backend_buffer_get_type(buffer) == ggml_backend_dev_buffer_type(site_.device)) {
    run(ggml_cpy(context_, from, to));
  } else {
    void* passing = memory_.allocate(ggml_nbytes(from));
    output(from, passing);
    deliveries_.emplace_back(to, passing);
  }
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

Tensor* Graph::product(Tensor* weights, Tensor* x) const {
  Tensor* product = ggml_mul_mat(context_, weights, x);
  ggml_prec_set_acc(product, GGML_PREC_F32);
  return product;
}

void Graph::refresh() const {
  for (const std::function<void()>& fill : fills_) fill();
}

void Graph::upload() const {
  for (std::atomic<int>* counter : counters_) counter->store(0, std::memory_order_relaxed);
  for (const auto& [tensor, values] : inputs_) {
    if (tensor->data) ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));  // An unused input has no place.
  }
}

void Graph::download() const {
  for (const auto& [tensor, to] : outputs_) ggml_backend_tensor_get(tensor, to, 0, ggml_nbytes(tensor));
  for (const auto& [tensor, from] : deliveries_)
    ggml_backend_tensor_set(whole_of(tensor), from, tensor->view_offs, ggml_nbytes(tensor));
}

}  // namespace giveway::kernels
