#pragma once

// Causal attention over pages, forward and backward, for any vector width. A group's query heads are folded into
// rows, so one token already fills a register tile, and reading and decoding take the same path.

#include "kernels/simd/float_products.h"

namespace giveway::kernels {
namespace {

/// Keys between two updates of the running softmax. Spans start at fixed positions, so a row's result does not
/// depend on the rows beside it.
constexpr int kSpan = 8 * kPageCells;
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

template <typename T>
void attend_typed(const QueryBlock& block, Rows out) {
  const int dim = block.head_dim;
  const int rows = block.tokens * block.group;
  const int end = block.position + block.tokens;
  alignas(64) float queries[kMaxQueryRows * kMaxHeadDim];
  alignas(64) float mixed[kMaxQueryRows * kMaxHeadDim];
  alignas(64) float scores[kMaxQueryRows * (kSpan + 16)];
  constexpr int kStride = kSpan + 16;  // Not a power of two, so that rows do not share cache sets.
  float top[kMaxQueryRows];
  float total[kMaxQueryRows];
  for (int row = 0; row < rows; ++row) {
    scale_row(head_of(block.queries, block, row), block.scale, dim, queries + row * dim);
    for (int i = 0; i < dim; i += kLanes) store(mixed + row * dim + i, splat(0));
    top[row] = kMasked / 2;
    total[row] = 0;
  }

  for (int first = 0; first < end; first += kSpan) {
    const int keys = smaller(kSpan, end - first);
    const int width = whole_pages(keys);
    for (int key = 0; key < keys; key += kPageCells) {
      multiply<false>({queries, dim, 1}, page_at<T>(block.keys, block, first + key), kPageCells,
                      {scores + key, kStride}, rows, kPageCells, dim);
    }
    for (int row = 0; row < rows; ++row) {
      float* line = scores + row * kStride;
      const float new_top = mask_and_max(line, block.position + row / block.group + 1 - first, width, top[row]);
      const float shrink = exp(splat(top[row] - new_top))[0];
      total[row] = total[row] * shrink + exponentiate(line, width, new_top);
      top[row] = new_top;
      scale_row(mixed + row * dim, shrink, dim, mixed + row * dim);
    }
    for (int key = 0; key < keys; key += kPageCells) {
      multiply<true>({scores + key, kStride, 1}, page_at<T>(block.values, block, first + key), dim, {mixed, dim}, rows,
                     dim, smaller(kPageCells, keys - key));
    }
  }
  for (int row = 0; row < rows; ++row) scale_row(mixed + row * dim, 1 / total[row], dim, head_of(out, block, row));
}

/// Turns a row's scores into probabilities, and the probabilities' gradients into those of the unscaled scores.
inline void softmax_backward(float* scores, float* gradients, int visible, int width, float scale) {
  for (int key = visible; key < width; ++key) gradients[key] = 0;
  const float total = exponentiate(scores, width, mask_and_max(scores, visible, width, kMasked));
  scale_row(scores, 1 / total, width, scores);
  Vec weighted = splat(0);
  for (int key = 0; key < width; key += kLanes) weighted = fma(load(scores + key), load(gradients + key), weighted);
  const Vec mean = splat(lane_sum(weighted));
  for (int key = 0; key < width; key += kLanes) {
    store(gradients + key, load(scores + key) * (load(gradients + key) - mean) * splat(scale));
  }
}

template <typename T>
void attend_backward_typed(const QueryBlock& block, Rows d_out, Rows d_queries, const ScoreRows& kept) {
  const int dim = block.head_dim;
  const int rows = block.tokens * block.group;
  const int end = block.position + block.tokens;
  const std::ptrdiff_t stride = kept.rows.stride;
  float* const scores = kept.rows.data;
  float* const d_scores = scores + kept.keys;
  float* const queries = d_scores + kept.keys;
  float* const d_mixed = queries + dim;
  alignas(64) float turned[kPageCells * kMaxHeadDim];
  alignas(64) float work[kMaxQueryRows * kMaxHeadDim];  // The scaled queries, then their gradients.
  for (int row = 0; row < rows; ++row) {
    scale_row(head_of(block.queries, block, row), block.scale, dim, work + row * dim);
    scale_row(head_of(block.queries, block, row), 1, dim, queries + row * stride);
    scale_row(head_of(d_out, block, row), 1, dim, d_mixed + row * stride);
  }

  for (int key = 0; key < end; key += kPageCells) {
    multiply<false>({work, dim, 1}, page_at<T>(block.keys, block, key), kPageCells, {scores + key, stride}, rows,
                    kPageCells, dim);
    transpose(page_at<T>(block.values, block, key), kPageCells, dim, turned);
    multiply<false>({d_mixed, stride, 1}, turned, kPageCells, {d_scores + key, stride}, rows, kPageCells, dim);
  }
  for (int row = 0; row < rows; ++row) {
    softmax_backward(scores + row * stride, d_scores + row * stride, block.position + row / block.group + 1, kept.keys,
                     block.scale);
    for (int i = 0; i < dim; i += kLanes) store(work + row * dim + i, splat(0));
  }
  for (int key = 0; key < end; key += kPageCells) {
    transpose(page_at<T>(block.keys, block, key), dim, kPageCells, turned);
    multiply<true>({d_scores + key, stride, 1}, turned, dim, {work, dim}, rows, dim, smaller(kPageCells, end - key));
  }
  for (int row = 0; row < rows; ++row) scale_row(work + row * dim, 1, dim, head_of(d_queries, block, row));
}

inline void store_cell(const float* key, const float* value, int dim, bool half, std::int64_t cell, void* keys,
                       void* values) {
  (half ? store_cell_typed<Half> : store_cell_typed<float>)(key, value, dim, cell, keys, values);
}

inline void attend(const QueryBlock& block, Rows out) {
  (block.half ? attend_typed<Half> : attend_typed<float>)(block, out);
}

inline void attend_backward(const QueryBlock& block, Rows d_out, Rows d_queries, const ScoreRows& kept) {
  (block.half ? attend_backward_typed<Half> : attend_backward_typed<float>)(block, d_out, d_queries, kept);
}

}  // namespace
}  // namespace giveway::kernels
