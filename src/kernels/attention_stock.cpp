#include "kernels/attention_stock.h"

#include <limits>

namespace giveway::kernels::stock {
namespace {

/// [head_dim, a, b] -> a view [head_dim, b, a]
Tensor* swap_axes(Graph& graph, Tensor* x) { return ggml_permute(graph.context(), x, 0, 2, 1, 3); }

/// The cells that a segment sees: [keys, copies]
Tensor* visible_cells(Graph& graph, const Segment& segment, int copies) {
  std::vector<std::int32_t> cells;
  for (int copy = 0; copy < copies; ++copy) {
    for (int at = 0; at < segment.end(); ++at) cells.push_back(segment.cell(at));
  }
  return graph.input(cells, copies);
}

/// [keys, tokens * copies], with each token's row repeated.
Tensor* causal_mask(Graph& graph, int window, const Segment& segment, int copies) {
  std::vector<float> mask;
  for (int row = 0; row < segment.rows * copies; ++row) {
    const int position = segment.position + row / copies;
    for (int key = 0; key < segment.end(); ++key)
      mask.push_back(key <= position && key > position - window ? 0 : -std::numeric_limits<float>::infinity());
  }
  return graph.input(mask, segment.rows * copies);
}

}  // namespace

void store_kv(Graph& graph, const KvLayer& kv, Tensor* keys, Tensor* values, std::span<const Segment> segments) {
  std::vector<std::int32_t> cells;
  for (const Segment& segment : segments) {
    for (int at = segment.position; at < segment.end(); ++at) cells.push_back(segment.cell(at));
  }
  Tensor* ids = graph.input(cells);
  graph.run(ggml_set_rows(graph.context(), kv.keys, swap_axes(graph, keys), ids));
  graph.run(ggml_set_rows(graph.context(), kv.values, swap_axes(graph, values), ids));
}

Tensor* attend(Graph& graph, const KvLayer& kv, Tensor* queries, std::span<const Segment> segments) {
  ggml_context* context = graph.context();
  const std::int64_t dim = kv.keys->ne[0];
  Tensor* out = nullptr;
  for (const Segment& segment : segments) {
    Tensor* q = graph.heads(graph.rows(queries, segment.row, segment.rows), 0, dim, queries->ne[0] / dim);
    Tensor* mask = ggml_cast(context, causal_mask(graph, kv.window, segment, 1), GGML_TYPE_F16);
    Tensor* mixed = ggml_flash_attn_ext_rows(context, swap_axes(graph, q), kv.keys, kv.values, mask,
                                             visible_cells(graph, segment, 1), kv.scale, 0, 0);
    mixed = ggml_reshape_2d(context, mixed, queries->ne[0], segment.rows);
    out = out ? ggml_concat(context, out, mixed, 1) : mixed;
  }
  return out;
}

void attend_backward(Graph& graph, const KvLayer& kv, Tensor* queries, Tensor* d_out, Tensor* d_qkv,
                     const Segment& segment) {
  ggml_context* context = graph.context();
  const std::int64_t dim = kv.keys->ne[0];
  const auto kv_heads = static_cast<int>(kv.keys->ne[2]);
  const auto group = static_cast<int>(queries->ne[0] / dim / kv_heads);
  // The segment's query columns of a matrix, as a view [head_dim * group, tokens, kv_heads].
  const auto by_group = [&](Tensor* matrix) {
    return swap_axes(graph, graph.heads(graph.rows(matrix, segment.row, segment.rows), 0, dim * group, kv_heads));
  };
  const auto fold = [&](Tensor* matrix) {
    return ggml_cont_3d(context, by_group(matrix), dim, group * segment.rows, kv_heads);
  };

  Tensor* cells = visible_cells(graph, segment, kv_heads);
  Tensor* k = ggml_get_rows(context, kv.keys, cells);  // [head_dim, keys, kv_heads]
  Tensor* v = ggml_get_rows(context, kv.values, cells);
  Tensor* q = fold(queries);  // [head_dim, group * tokens, kv_heads]
  Tensor* d_mixed = fold(d_out);
  Tensor* p = ggml_soft_max_ext(context, ggml_mul_mat(context, k, q), causal_mask(graph, kv.window, segment, group),
                                kv.scale, 0);
  Tensor* d_scores = ggml_soft_max_ext_back(context, ggml_mul_mat(context, v, d_mixed), p, kv.scale, 0);

  Tensor* d_q = ggml_mul_mat(context, graph.turned(k), d_scores);
  graph.copy(ggml_reshape_3d(context, d_q, dim * group, segment.rows, kv_heads), by_group(d_qkv));
  const auto add_at = [&](std::int64_t column, Tensor* left, Tensor* right) {
    Tensor* sum = graph.heads(graph.rows(d_qkv, segment.row - segment.position, segment.end()), column, dim, kv_heads);
    Tensor* change = ggml_mul_mat(context, graph.turned(left), graph.turned(right));
    graph.run(ggml_add_inplace(context, sum, ggml_cont(context, swap_axes(graph, change))));
  };
  add_at(queries->ne[0], q, d_scores);
  add_at(queries->ne[0] + dim * kv_heads, d_mixed, p);
}

}  // namespace giveway::kernels::stock
