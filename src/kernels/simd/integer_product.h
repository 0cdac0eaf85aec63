#pragma once

#include "kernels/simd/x86.h"

namespace giveway::kernels {
namespace {

/// How many blocks ahead of a tile's first pass the weights are asked for.
constexpr int kPrefetchBlocks = 4;

/// Runs `Tile::run<R>` over every tile and every group of up to `Tile::kRows` rows. A tile stays in the first-level
/// cache while the rows pass over it.
template <typename Tile>
void product(const TileBlock* weights, int tiles, int blocks, const void* activations, int rows, Rows y) {
  const auto* x = static_cast<const typename Tile::Activation*>(activations);
  for (int tile = 0; tile < tiles; ++tile) {
    for (int row = 0; row < rows; row += Tile::kRows) {
      with_count<Tile::kRows>(rows - row, [&](auto count) {
        Tile::template run<decltype(count)::kValue>(weights + tile * blocks, blocks, x + row * blocks, row == 0,
                                                    {y.data + row * y.stride + tile * kTileRows, y.stride});
      });
    }
  }
}

}  // namespace
}  // namespace giveway::kernels
