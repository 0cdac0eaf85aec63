#pragma once

// Causal attention over pages, for any vector width. A group's query heads are folded into
// rows, so one token already fills a register tile, and reading and decoding take the same path.

#include "kernels/simd/float_products.h"

namespace giveway::kernels {
namespace {

constexpr float kMasked = -1e30F;

inline int whole_pages(int keys) { return (keys + kPageCells - 1) / kPageCells * kPageCells; }

/// Masks a row of scores from `visible` to `width`, and returns the largest of them and `floor`.
inline float mask_and_max(float* scores, int visible, int width, float floor) {
  for (int key = visible > 0 ? visible : 0; key < width; ++key) scores[key] = kMasked;
  Vec top = splat(floor);
  for (int key = 0; key < width; key += kLanes) top = max(top, load(scores + key));
  return lane_max(top);
}

/// Replaces scores by e^(score - top), and returns their sum.
inline float exponentiate(float* scores, int width, float top) {
  Vec sum = splat(0);
  for (int key = 0; key < width; key += kLanes) {
    const Vec weight = exp(load(scores + key) - splat(top));
    store(scores + key, weight);
    sum += weight;
  }
  return lane_sum(sum);
}

inline void scale_row(const float* from, float factor, int width, float* to) {
  for (int i = 0; i < width; i += kLanes) store(to + i, load(from + i) * splat(factor));
}

/// Where the folded row `row` is in a tensor that has a row for each token.
inline float* head_of(Rows tokens, const QueryBlock& block, int row) {
  return tokens.data + row / block.group * tokens.stride + row % block.group * block.head_dim;
}

template <typename T>
inline const T* page_at(const void* cells, const QueryBlock& block, int key) {
  return static_cast<const T*>(cells) + std::ptrdiff_t{block.pages[key / kPageCells]} * kPageCells * block.head_dim;
}

template <typename T>
void store_cell_typed(const float* key, const float* value, int dim, std::int64_t cell, void* keys, void* values) {
  T* key_column = static_cast<T*>(keys) + (cell - cell % kPageCells) * dim + cell % kPageCells;
  for (int i = 0; i < dim; i += kLanes) {
    store(static_cast<T*>(values) + cell * dim + i, load(value + i));
    T rounded[kLanes];
    store(rounded, load(key + i));
    for (int j = 0; j < kLanes; ++j) key_column[(i + j) * kPageCells] = rounded[j];
  }
}

constexpr int kMostPartFloats = kMaxQueryRows * (kMaxHeadDim + kPartExtra);

inline void scale_queries(const QueryBlock& block, float* queries) {
  for (int row = 0; row < block.tokens * block.group; ++row) {
    scale_row(head_of(block.queries, block, row), block.scale, block.head_dim, queries + row * block.head_dim);
  }
}

template <typename T>
void span_part(const QueryBlock& block, const float* queries, int first, float* part) {
  const int dim = block.head_dim;
  const int rows = block.tokens * block.group;
  const int keys = smaller(kSpan, block.position + block.tokens - first);
  const int width = whole_pages(keys);
  const int stride = dim + kPartExtra;
  constexpr int kStride = kSpan + 16;  // Not a power of two, so that rows do not share cache sets.
  alignas(64) float scores[kMaxQueryRows * kStride];
  // One token waits for memory, and the processor's own prefetch stops at each page.
  const auto ask_for = [&](const void* cells, int key) {
    if (block.tokens == 1)
      prefetch(page_at<T>(cells, block, first + key), kPageCells * dim * static_cast<int>(sizeof(T)));
  };
  ask_for(block.keys, 0);
  for (int key = 0; key < keys; key += kPageCells) {
    key + kPageCells < keys ? ask_for(block.keys, key + kPageCells) : ask_for(block.values, 0);
    multiply<false>({queries, dim, 1}, page_at<T>(block.keys, block, first + key), kPageCells, {scores + key, kStride},
                    rows, kPageCells, dim);
  }
  for (int row = 0; row < rows; ++row) {
    float* line = scores + row * kStride;
    float* own = part + row * stride;
    for (int i = 0; i < dim; i += kLanes) store(own + i, splat(0));
    own[dim] = mask_and_max(line, block.position + row / block.group + 1 - first, width, kMasked / 2);
    own[dim + 1] = exponentiate(line, width, own[dim]);
  }
  for (int key = 0; key < keys; key += kPageCells) {
    if (key + kPageCells < keys) ask_for(block.values, key + kPageCells);
    multiply<true>({scores + key, kStride, 1}, page_at<T>(block.values, block, first + key), dim, {part, stride}, rows,
                   dim, smaller(kPageCells, keys - key));
  }
}

/// Makes `sum` the part of both spans.
inline void add_part(const QueryBlock& block, const float* part, float* sum) {
  const int dim = block.head_dim;
  for (int row = 0; row < block.tokens * block.group; ++row, part += dim + kPartExtra, sum += dim + kPartExtra) {
    const float top = sum[dim] > part[dim] ? sum[dim] : part[dim];
    const Vec kept = exp(splat(sum[dim] - top));
    const Vec added = exp(splat(part[dim] - top));
    for (int i = 0; i < dim; i += kLanes) store(sum + i, fma(load(part + i), added, load(sum + i) * kept));
    sum[dim] = top;
    sum[dim + 1] = sum[dim + 1] * kept[0] + part[dim + 1] * added[0];
  }
}

inline void normalize(const QueryBlock& block, const float* sum, Rows out) {
  for (int row = 0; row < block.tokens * block.group; ++row, sum += block.head_dim + kPartExtra) {
    scale_row(sum, 1 / sum[block.head_dim + 1], block.head_dim, head_of(out, block, row));
  }
}

inline void attend(const QueryBlock& block, Rows out) {
  alignas(64) float queries[kMaxQueryRows * kMaxHeadDim];
  alignas(64) float sum[kMostPartFloats];
  alignas(64) float part[kMostPartFloats];
  scale_queries(block, queries);
  for (int first = 0; first < block.position + block.tokens; first += kSpan) {
    (block.half ? span_part<Half> : span_part<float>)(block, queries, first, first == 0 ? sum : part);
    if (first > 0) add_part(block, part, sum);
  }
  normalize(block, sum, out);
}

inline void attend_span(const QueryBlock& block, int first, float* part) {
  alignas(64) float queries[kMaxQueryRows * kMaxHeadDim];
  scale_queries(block, queries);
  (block.half ? span_part<Half> : span_part<float>)(block, queries, first, part);
}

inline void join_spans(const QueryBlock& block, Rows parts, Rows out) {
  for (int span = 1; span * kSpan < block.position + block.tokens; ++span)
    add_part(block, parts.data + span * parts.stride, parts.data);
  normalize(block, parts.data, out);
}

inline void store_cell(const float* key, const float* value, int dim, bool half, std::int64_t cell, void* keys,
                       void* values) {
  (half ? store_cell_typed<Half> : store_cell_typed<float>)(key, value, dim, cell, keys, values);
}

}  // namespace
}  // namespace giveway::kernels
