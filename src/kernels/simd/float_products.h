#pragma once

// Products in f32, for any vector width: LoRA's, and the inner loops of attention and the backward product.

#include "kernels/simd/vec.h"

namespace giveway::kernels {
namespace {

constexpr int kPanelVecs = kPanel / kLanes;

/// The left side of a product: element (m, k) is data[m * row + k * step].
struct Left {
  const float* data;
  std::ptrdiff_t row;
  std::ptrdiff_t step;
};

/// R rows by one panel, held in registers. Each step broadcasts R values of `a` against one row of `b`.
template <int R, bool Add, typename B>
inline void panel_tile(Left a, const B* b, std::ptrdiff_t b_stride, int depth, Rows c) {
  Vec sum[R][kPanelVecs];
  for (int r = 0; r < R; ++r) {
    for (int v = 0; v < kPanelVecs; ++v) sum[r][v] = Add ? load(c.data + r * c.stride + v * kLanes) : splat(0);
  }
#pragma GCC unroll 2
  for (int k = 0; k < depth; ++k, a.data += a.step, b += b_stride) {
    Vec left[R];
    for (int r = 0; r < R; ++r) left[r] = splat(a.data[r * a.row]);
    for (int v = 0; v < kPanelVecs; ++v) {
      Vec right = load(b + v * kLanes);
      pin(right);  // One load for all R rows, which the compiler would otherwise repeat.
      for (int r = 0; r < R; ++r) sum[r][v] = fma(left[r], right, sum[r][v]);
    }
  }
  for (int r = 0; r < R; ++r) {
    for (int v = 0; v < kPanelVecs; ++v) store(c.data + r * c.stride + v * kLanes, sum[r][v]);
  }
}

/// c = a b, or c += a b.
template <bool Add, typename B>
void multiply(Left a, const B* b, std::ptrdiff_t b_stride, Rows c, int rows, int columns, int depth) {
  for (int column = 0; column < columns; column += kPanel) {
    for (int row = 0; row < rows; row += kGemmRows) {
      with_count<kGemmRows>(rows - row, [&](auto count) {
        panel_tile<decltype(count)::kValue, Add>({a.data + row * a.row, a.row, a.step}, b + column, b_stride, depth,
                                                 {c.data + row * c.stride + column, c.stride});
      });
    }
  }
}

inline void gemm(const Gemm& g) {
  multiply<true>({g.a, g.a_row, g.a_step}, g.b.data, g.b.stride, g.c, g.rows, g.columns, g.depth);
}

template <int R, int N>
inline void dots_tile(Rows x, Rows factor, int width, float scale, Rows y) {
  Vec sum[R][N] = {};
  for (int k = 0; k < width; k += kLanes) {
    Vec left[R];
    for (int r = 0; r < R; ++r) left[r] = load(x.data + r * x.stride + k);
    for (int n = 0; n < N; ++n) {
      Vec right = load(factor.data + n * factor.stride + k);
      if (R == 1) __builtin_prefetch(factor.data + (N + n) * factor.stride + k);  // One row waits for memory.
      pin(right);
      for (int r = 0; r < R; ++r) sum[r][n] = fma(left[r], right, sum[r][n]);
    }
  }
  for (int r = 0; r < R; ++r) {
    for (int n = 0; n < N; ++n) y.data[r * y.stride + n] = scale * lane_sum(sum[r][n]);
  }
}

inline void dots(Rows x, int rows, Rows factor, int count, int width, float scale, Rows y) {
  for (int first = 0; first < count; first += 4) {
    for (int row = 0; row < rows; row += 3) {
      with_count<3>(rows - row, [&](auto r) {
        with_count<4>(count - first, [&](auto n) {
          dots_tile<decltype(r)::kValue, decltype(n)::kValue>(
              {x.data + row * x.stride, x.stride}, {factor.data + first * factor.stride, factor.stride}, width, scale,
              {y.data + row * y.stride + first, y.stride});
        });
      });
    }
  }
}

}  // namespace
}  // namespace giveway::kernels
