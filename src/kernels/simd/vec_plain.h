#pragma once

// The compiler's own vectors, for any CPU.

#include "kernels/simd/kernel_set.h"

namespace giveway::kernels {
namespace {

using Vec [[gnu::vector_size(16)]] = float;
constexpr int kLanes = 4;

inline Vec load(const float* from) { return Vec{from[0], from[1], from[2], from[3]}; }
inline void store(float* to, Vec v) { __builtin_memcpy(to, &v, sizeof v); }
inline Vec splat(float x) { return Vec{x, x, x, x}; }
inline Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
inline float lane_sum(Vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }

}  // namespace
}  // namespace giveway::kernels
