#pragma once

// Products in f32, for any vector width: LoRA's, the backward product, and the inner loops of attention.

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
      asm("" : "+v"(right));  // One load for all R rows, which the compiler would otherwise repeat.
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
      asm("" : "+v"(right));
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

/// Writes a block's weights as 16 rows of 32 floats.
inline void dequantize(const TileBlock& block, float* panel) {
  alignas(64) std::int8_t by_row[kTileRows][kBlock];
  alignas(64) float scale[kTileRows];
  for (int first = 0; first < kTileRows; first += 8) {
    __m256 quads[8];
    for (int g = 0; g < 8; ++g) quads[g] = _mm256_loadu_ps(reinterpret_cast<const float*>(block.quant[g][first]));
    transpose8(quads);
    for (int r = 0; r < 8; ++r) _mm256_store_ps(reinterpret_cast<float*>(by_row[first + r]), quads[r]);
    _mm256_store_ps(scale + first, load8(block.scale + first));
  }
  for (int r = 0; r < kTileRows; ++r) {
    for (int k = 0; k < kBlock; k += kLanes) store(panel + r * kBlock + k, load(by_row[r] + k) * splat(scale[r]));
  }
}

/// Dequantizes 128 rows by 32 inputs into the first-level cache, and runs every row of `dy` over them.
inline void product_backward(const TileBlock* weights, int tiles, int blocks, Rows dy, int rows, Rows dx) {
  constexpr int kTiles = 8;
  alignas(64) float panel[kTiles * kTileRows * kBlock];
  for (int first = 0; first < tiles; first += kTiles) {
    const int count = smaller(kTiles, tiles - first);
    for (int t = 0; t < count; ++t) {
      if (first + t + kTiles < tiles) prefetch_block(weights + (first + t + kTiles) * blocks);
      dequantize(weights[(first + t) * blocks], panel + t * kTileRows * kBlock);
    }
    multiply<true>({dy.data + first * kTileRows, dy.stride, 1}, panel, kBlock, dx, rows, kBlock, count * kTileRows);
  }
}

}  // namespace
}  // namespace giveway::kernels
