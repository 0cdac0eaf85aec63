#pragma once

// Puts a set together from an instruction set's integer products. All else is the same code at another width.

#include "kernels/simd/paged_attention.h"
#include "kernels/simd/tile_products.h"

namespace giveway::kernels {
namespace {

inline void norm(const float* x, const float* gain, float epsilon, int width, float* out) {
  Vec squares = splat(0);
  for (int i = 0; i < width; i += kLanes) squares = fma(load(x + i), load(x + i), squares);
  const Vec scale = splat(1 / __builtin_sqrtf(lane_sum(squares) / static_cast<float>(width) + epsilon));
  for (int i = 0; i < width; i += kLanes) store(out + i, load(x + i) * scale * load(gain + i));
}

inline void swiglu(const float* gate_up, int width, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const Vec gate = load(gate_up + i);
    const Vec small = exp(-magnitude(gate));
    store(out + i, gate * (gate < splat(0) ? small : splat(1)) / (splat(1) + small) * load(gate_up + width + i));
  }
}

/// `NibbleDot` is for weights of four bits.
template <typename Dot, typename NibbleDot = Dot>
constexpr KernelSet whole_set(const char* name) {
  return {name,
          {tile_kernels<IntegerKernel<PlainTile<4>, NibbleDot>>(), tile_kernels<IntegerKernel<PlainTile<5>, Dot>>(),
           tile_kernels<IntegerKernel<PlainTile<8>, Dot>>(), tile_kernels<IntegerKernel<MinTile<4>, NibbleDot>>(),
           tile_kernels<IntegerKernel<MinTile<5>, Dot>>(), tile_kernels<IntegerKernel<SixTile, Dot>>(),
           tile_kernels<FloatKernel<float>>(), tile_kernels<FloatKernel<Half>>(), tile_kernels<FloatKernel<Brain>>()},
          norm,
          swiglu,
          gemm,
          dots,
          store_cell,
          attend,
          attend_backward};
}

}  // namespace
}  // namespace giveway::kernels
