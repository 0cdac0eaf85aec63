#include "kernels/rotation.h"

#include <ggml-backend.h>

#include <array>
#include <cmath>

#include "kernels/attention_stock.h"

namespace giveway::kernels {
namespace {

std::vector<float> table_of(float base, const Tensor* stored, int rows, int step) {
  const auto half = static_cast<std::size_t>(stored->ne[0]);
  std::vector<float> divisors(half);
  ggml_backend_tensor_get(stored, divisors.data(), 0, ggml_nbytes(stored));
  std::vector<float> table(2 * half * rows);
  for (std::size_t i = 0; i < half; ++i) {
    const double frequency = std::pow(base, -static_cast<double>(i) / static_cast<double>(half)) / divisors[i];
    for (int row = 0; row < rows; ++row) {
      table[2 * half * row + i] = static_cast<float>(std::cos(frequency * row * step));
      table[2 * half * row + half + i] = static_cast<float>(std::sin(frequency * row * step));
    }
  }
  return table;
}

}  // namespace

Rotation::Rotation(float base, Tensor* divisors, int context)
    : base_(base),
      divisors_(divisors),
      context_(context),
      head_dim_(2 * static_cast<int>(divisors->ne[0])),
      coarse_(table_of(base, divisors, context / kStep + 1, kStep)),
      fine_(table_of(base, divisors, kStep, 1)) {}

Tensor* Rotation::stock(Graph& graph, Tensor* qkv, std::int64_t kv_width, std::span<const Segment> segments,
                        bool backward) const {
  std::vector<std::int32_t> positions;
  for (const Segment& segment : segments) {
    for (int at = segment.position; at < segment.end(); ++at) positions.push_back(at);
  }
  const std::int64_t width = qkv->ne[0] - kv_width;
  Tensor* rotated = (backward ? ggml_rope_ext_back : ggml_rope_ext)(
      graph.context(), graph.heads(qkv, 0, head_dim_, width / head_dim_), graph.input(positions), divisors_, head_dim_,
      GGML_ROPE_TYPE_NEOX, context_, base_, 1, 0, 1, 0, 0);
  return ggml_reshape_2d(graph.context(), rotated, width, qkv->ne[1]);
}

Tensor* Rotation::backward(Graph& graph, Tensor* d_qkv, std::int64_t kv_width,
                           std::span<const Segment> segments) const {
  return stock(graph, d_qkv, kv_width, segments, true);
}

Tensor* Rotation::rotate_and_store(Graph& graph, const KvLayer& kv, Tensor* qkv,
                                   std::span<const Segment> segments) const {
  const auto kv_heads = static_cast<int>(kv.keys->ne[2]);
  const int kv_width = kv_heads * head_dim_;
  const auto query_width = static_cast<int>(qkv->ne[0]) - 2 * kv_width;
  if (!kv.set) {
    Tensor* rotated = stock(graph, qkv, kv_width, segments, false);
    stock::store_kv(graph, kv, graph.heads(rotated, query_width, head_dim_, kv_heads),
                    graph.heads(qkv, query_width + kv_width, head_dim_, kv_heads), segments);
    return graph.columns(rotated, 0, query_width);
  }

  const auto tokens = static_cast<int>(qkv->ne[1]);
  const int group = query_width / kv_width;
  return graph.run(graph.custom(GGML_TYPE_F32, query_width, tokens, {qkv}, [=, this](Tensor* queries, Worker worker) {
    // Neighbouring tokens share the cache lines of a page of keys, so a thread takes them together.
    worker.share(kv_heads * tokens, [&](int first, int count) {
      for (int task = first; task < first + count; ++task) {
        const int head = task / tokens;
        const int row = task % tokens;
        const Segment& segment = *(std::ranges::upper_bound(segments, row, {}, &Segment::row) - 1);
        const int at = segment.position + row - segment.row;
        const Angles angles{&coarse_[at / kStep * head_dim_], &fine_[at % kStep * head_dim_], head_dim_};
        const int column = head * group * head_dim_;
        kv.set->rotate(rows_at(qkv, row, column).data, group, angles, rows_at(queries, row, column).data);
        const float* key = rows_at(qkv, row, query_width + head * head_dim_).data;
        std::array<float, kMaxHeadDim> rotated;
        kv.set->rotate(key, 1, angles, rotated.data());
        kv.set->store_cell(rotated.data(), key + kv_width, head_dim_, kv.keys->type == GGML_TYPE_F16,
                           head * kv.keys->ne[1] + segment.cell(at), kv.keys->data, kv.values->data);
      }
    });
  }));
}

}  // namespace giveway::kernels
