#pragma once

// Helpers for both x86 instruction sets.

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

/// Makes the compiler hold a value in a register, as it is at this point.
template <typename V>
inline void pin(V& v) {
  asm("" : "+v"(v));
}

inline __m128i sixteen_bytes(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

inline __m256 load8(const float* from) { return _mm256_loadu_ps(from); }
inline __m256 load8(const Half* from) { return _mm256_cvtph_ps(sixteen_bytes(from)); }
inline __m256 load8(const BFloat16* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(sixteen_bytes(from)), 16));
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

}  // namespace
}  // namespace giveway::kernels
