#pragma once

// Helpers for both x86 instruction sets. Like all of this folder's code they have internal linkage.

// GCC 12 warns about the placeholder operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernels/simd/kernel_set.h"

namespace giveway::kernels {
namespace {

using Half = std::uint16_t;

inline int smaller(int a, int b) { return a < b ? a : b; }

template <int N>
struct Count {
  static constexpr int kValue = N;
};

/// Calls `tile(Count<n>)` for an `n` of 1 to `Most`, so that the register tile has a constant size.
template <int Most, typename Tile>
inline void with_count(int n, const Tile& tile) {
  if (n >= Most) return tile(Count<Most>{});
  if constexpr (Most > 1) with_count<Most - 1>(n, tile);
}

inline __m256 load8(const float* from) { return _mm256_loadu_ps(from); }
inline __m256 load8(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

inline void store8(float* to, __m256 v) { _mm256_storeu_ps(to, v); }
inline void store8(Half* to, __m256 v) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

inline float sum8(__m256 v) {
  __m128 x = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  x += _mm_movehl_ps(x, x);
  return x[0] + x[1];
}

inline float max8(__m256 v) {
  __m128 x = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  x = _mm_max_ps(x, _mm_movehl_ps(x, x));
  return x[0] > x[1] ? x[0] : x[1];
}

inline void transpose8(__m256 (&v)[8]) {
  __m256 pairs[8];
  __m256 quads[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
  }
  for (int i = 0; i < 8; i += 4) {
    for (int j = 0; j < 2; ++j) {
      quads[i + 2 * j] = _mm256_shuffle_ps(pairs[i + j], pairs[i + j + 2], 0x44);
      quads[i + 2 * j + 1] = _mm256_shuffle_ps(pairs[i + j], pairs[i + j + 2], 0xEE);
    }
  }
  for (int i = 0; i < 4; ++i) {
    v[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    v[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

/// to[column][row] = from[row][column], for multiples of 8.
template <typename T>
inline void transpose(const T* from, int rows, int columns, float* to) {
  for (int row = 0; row < rows; row += 8) {
    for (int column = 0; column < columns; column += 8) {
      __m256 v[8];
      for (int i = 0; i < 8; ++i) v[i] = load8(from + (row + i) * columns + column);
      transpose8(v);
      for (int i = 0; i < 8; ++i) _mm256_storeu_ps(to + (column + i) * rows + row, v[i]);
    }
  }
}

/// Rounds a block to integers within `limit`, and returns the scale that undoes it.
inline float round_block(const float* x, float limit, __m256i (&rounded)[4]) {
  __m256 largest = _mm256_setzero_ps();
  for (int i = 0; i < 4; ++i)
    largest = _mm256_max_ps(largest, _mm256_andnot_ps(_mm256_set1_ps(-0.0F), load8(x + 8 * i)));
  const float top = max8(largest);
  const __m256 gain = _mm256_set1_ps(top > 1e-30F ? limit / top : 0.0F);
  __m256 poison = _mm256_setzero_ps();  // NaN if any input is not finite, which rounding would otherwise hide.
  for (int i = 0; i < 4; ++i) {
    rounded[i] = _mm256_cvtps_epi32(load8(x + 8 * i) * gain);
    poison = _mm256_fmadd_ps(load8(x + 8 * i), _mm256_setzero_ps(), poison);
  }
  return top / limit + sum8(poison);
}

inline void prefetch_block(const TileBlock* block) {
  for (std::size_t at = 0; at < sizeof(TileBlock); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(block) + at);
}

}  // namespace
}  // namespace giveway::kernels
