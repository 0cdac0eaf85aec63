#include "kernels/attention.h"

#include <cmath>

#include "kernels/attention_stock.h"

namespace giveway::kernels {
namespace {

struct Heads {
  int dim;
  int kv_heads;
  int group;

  Heads(const KvLayer& kv, const Tensor* queries)
      : dim(static_cast<int>(kv.keys->ne[0])),
        kv_heads(static_cast<int>(kv.keys->ne[2])),
        group(static_cast<int>(queries->ne[0] / dim / kv_heads)) {}

  int column(int kv_head) const { return kv_head * group * dim; }
};

/// Cuts segments into the runs of tokens that one kernel call takes. The deepest come first, to end together.
std::vector<Segment> cut(std::span<const Segment> segments, const Heads& heads) {
  std::vector<Segment> runs;
  for (const Segment& segment : segments) {
    // An even count keeps two threads level where the KV heads are odd.
    const int parts = std::min(segment.rows, 2 * divide_up(segment.rows, 2 * (kMaxQueryRows / heads.group)));
    for (int part = parts - 1; part >= 0; --part) {
      const int first = segment.rows * part / parts;
      const int end = segment.rows * (part + 1) / parts;
      runs.push_back({segment.row + first, end - first, segment.position + first, segment.pages});
    }
  }
  return runs;
}

QueryBlock block_of(const KvLayer& kv, const Heads& heads, const Tensor* queries, const Segment& run, int kv_head) {
  return {.keys = static_cast<const char*>(kv.keys->data) + kv_head * kv.keys->nb[2],
          .values = static_cast<const char*>(kv.values->data) + kv_head * kv.values->nb[2],
          .half = kv.keys->type == GGML_TYPE_F16,
          .pages = run.pages.data(),
          .head_dim = heads.dim,
          .group = heads.group,
          .position = run.position,
          .tokens = run.rows,
          .scale = 1 / std::sqrt(static_cast<float>(heads.dim)),
          .queries = rows_at(queries, run.row, heads.column(kv_head))};
}

}  // namespace

bool can_tune_attention(int head_dim, int group) {
  return head_dim % kPanel == 0 && head_dim <= kMaxHeadDim && group <= kMaxQueryRows;
}

void store_kv(Graph& graph, const KvLayer& kv, Tensor* keys, Tensor* values, std::span<const Segment> segments) {
  std::vector<std::int32_t> cells;
  for (const Segment& segment : segments) {
    for (int at = segment.position; at < segment.end(); ++at) cells.push_back(segment.cell(at));
  }
  if (!kv.set) return stock::store_kv(graph, kv, keys, values, cells);

  graph.custom_in_place(kv.keys, {keys, values}, [=, kept = graph.keep<std::int32_t>(cells)](Tensor*, Worker worker) {
    const std::int64_t dim = keys->ne[0];
    const auto tokens = static_cast<int>(kept.size());
    const auto head_at = [](const Tensor* from, int head, int token) {
      return rows_at(from, head).data + token * from->nb[2] / sizeof(float);
    };
    // Neighbouring tokens share the cache lines of a page of keys, so a thread takes them together.
    worker.share(keys->ne[1] * tokens, [&](int first, int count) {
      for (int task = first; task < first + count; ++task) {
        const int head = task / tokens;
        const int token = task % tokens;
        const std::int64_t cell = head * kv.keys->ne[1] + kept[token];
        kv.set->store_cell(head_at(keys, head, token), head_at(values, head, token), static_cast<int>(dim),
                           kv.keys->type == GGML_TYPE_F16, cell, kv.keys->data, kv.values->data);
      }
    });
  });
}

Tensor* attend(Graph& graph, const KvLayer& kv, Tensor* queries, std::span<const Segment> segments) {
  if (!kv.set) return stock::attend(graph, kv, queries, segments);
  const Heads heads(kv, queries);
  const std::span<const Segment> runs = graph.keep<Segment>(cut(segments, heads));
  return graph.custom(GGML_TYPE_F32, queries->ne[0], queries->ne[1], {queries}, [=](Tensor* out, Worker worker) {
    worker.take(static_cast<int>(runs.size()) * heads.kv_heads, [&](int task) {
      const Segment& run = runs[task % runs.size()];
      const auto kv_head = static_cast<int>(task / runs.size());
      kv.set->attend(block_of(kv, heads, queries, run, kv_head), rows_at(out, run.row, heads.column(kv_head)));
    });
  });
}

void attend_backward(Graph& graph, const KvLayer& kv, Tensor* queries, Tensor* d_out, Tensor* d_qkv,
                     const Segment& segment) {
  if (!kv.set) return stock::attend_backward(graph, kv, queries, d_out, d_qkv, segment);
  const Heads heads(kv, queries);
  const std::span<const Segment> runs = graph.keep<Segment>(cut({&segment, 1}, heads));
  const int pages = divide_up(segment.end(), kPageCells);
  const int keys = pages * kPageCells;
  const int width = 2 * keys + 2 * heads.dim + 16;  // The 16 keep rows out of each other's cache sets.
  const auto score_row = [=](int kv_head, int token) { return (kv_head * segment.rows + token) * heads.group; };

  // The threads divide the queries, and keep every score.
  Tensor* scores = graph.custom(
      GGML_TYPE_F32, width, score_row(heads.kv_heads, 0), {queries, d_out}, [=](Tensor* out, Worker worker) {
        worker.take(static_cast<int>(runs.size()) * heads.kv_heads, [&](int task) {
          const Segment& run = runs[task % runs.size()];
          const auto kv_head = static_cast<int>(task / runs.size());
          kv.set->attend_backward(block_of(kv, heads, queries, run, kv_head),
                                  rows_at(d_out, run.row, heads.column(kv_head)),
                                  rows_at(d_qkv, run.row, heads.column(kv_head)),
                                  {rows_at(out, score_row(kv_head, run.row - segment.row)), keys});
        });
      });

  // Then they divide the pages, so that each key's sum over the queries has one order.
  graph.custom_in_place(d_qkv, {scores}, [=](Tensor* sums, Worker worker) {
    worker.take(pages * heads.kv_heads, [&](int task) {
      const int key = task / heads.kv_heads * kPageCells;
      const int kv_head = task % heads.kv_heads;
      const int skipped = std::max(0, key - segment.position);  // Queries that come before the page.
      const auto add_at = [&](int left, int right, std::int64_t column) {
        const int row = score_row(kv_head, skipped);
        kv.set->gemm({rows_at(scores, row, left + key).data, 1, width, rows_at(scores, row, right),
                      rows_at(sums, segment.row - segment.position + key, column + kv_head * heads.dim),
                      std::min(kPageCells, segment.end() - key), heads.dim, (segment.rows - skipped) * heads.group});
      };
      add_at(keys, 2 * keys, queries->ne[0]);
      add_at(0, 2 * keys + heads.dim, queries->ne[0] + heads.kv_heads * heads.dim);
    });
  });
}

}  // namespace giveway::kernels
