#pragma once

// The vector that the portable kernels are written in, for AVX2.

#include "kernels/simd/x86.h"

namespace giveway::kernels {
namespace {

using Vec = __m256;
using IntVec = __m256i;
constexpr int kLanes = 8;
constexpr int kGemmRows = 3;  // 12 sums, 3 broadcasts and a load fill the 16 registers.

template <typename T>
inline Vec load(const T* from) {
  return load8(from);
}
inline Vec load(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
inline void store(float* to, Vec v) { _mm256_storeu_ps(to, v); }
inline Vec splat(float x) { return _mm256_set1_ps(x); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
inline float lane_sum(Vec v) { return sum8(v); }
inline float lane_max(Vec v) { return max8(v); }
/// Moves each lane's lowest bits to where the exponent is.
inline Vec low_bits_as_exponent(Vec v) { return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23)); }

}  // namespace
}  // namespace giveway::kernels
