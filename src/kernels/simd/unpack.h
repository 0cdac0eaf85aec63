#pragma once

// Reads the tiles of tiles.h into vectors. `lane` is the first of a vector's output rows.

#include "kernels/simd/vec.h"

namespace giveway::kernels {
namespace {

template <typename Tile>
inline Quads quads_of(const Tile& tile, int block, int g, int lane) {
  constexpr std::uint32_t kEachByte = 0x01010101;
  constexpr int kHigh = Tile::kBits - 4;
  const auto plane = [&](int index) { return load(tile.blocks[block][index] + lane); };
  if constexpr (Tile::kBits == 8) return plane(g);
  const Quads low = plane(g % 4) >> g / 4 * 4 & 15 * kEachByte;
  if constexpr (kHigh == 0) return low;
  const Quads high = plane(4 + g * kHigh / 8);
  const int at = g * kHigh % 8;
  return low | ((at < 4 ? high << (4 - at) : high >> (at - 4)) & (((1 << kHigh) - 1) << 4) * kEachByte);
}

template <int Bits>
inline Vec six_bits(const MinTile<Bits>& tile, int which, int block, int lane) {
  const Quads low = load(tile.low_sixes[which] + lane) >> 4 * block & 15;
  const Quads high = load(tile.high_sixes + lane) >> (16 * which + 2 * block) & 3;
  return to_float(reinterpret_cast<IntVec>(low | high << 4));
}

template <int Bits>
inline Vec scale_of(const PlainTile<Bits>& tile, int, int, int lane) {
  return load(tile.scale + lane);
}
template <int Bits>
inline Vec scale_of(const MinTile<Bits>& tile, int block, int, int lane) {
  return load(tile.scale + lane) * six_bits(tile, 0, block, lane);
}
inline Vec scale_of(const SixTile& tile, int block, int part, int lane) {
  return load(tile.scale + lane) * load(tile.part_scale[2 * block + part] + lane);
}

/// What is taken off every weight of a part, after scaling.
template <typename Tile>
inline Vec min_of(const Tile& tile, int block, int part, int lane) {
  return scale_of(tile, block, part, lane) * splat(Tile::kZero);
}
template <int Bits>
inline Vec min_of(const MinTile<Bits>& tile, int block, int, int lane) {
  return load(tile.min_scale + lane) * six_bits(tile, 1, block, lane);
}

/// Writes a block's weights as 16 rows of 32 floats.
template <typename Tile>
inline void dequantize(const Tile& tile, int block, float* panel) {
  alignas(64) float by_quad[kQuads][kTileRows];  // These two hold bytes, which are moved four at a time.
  alignas(64) float by_row[kTileRows][kQuads];
  alignas(64) float scale[Tile::kParts][kTileRows];
  alignas(64) float shift[Tile::kParts][kTileRows];
  for (int lane = 0; lane < kTileRows; lane += kLanes) {
#pragma GCC unroll 8
    for (int g = 0; g < kQuads; ++g) store(by_quad[g] + lane, reinterpret_cast<Vec>(quads_of(tile, block, g, lane)));
    for (int part = 0; part < Tile::kParts; ++part) {
      store(scale[part] + lane, scale_of(tile, block, part, lane));
      store(shift[part] + lane, -min_of(tile, block, part, lane));
    }
  }
  transpose(by_quad[0], kQuads, kTileRows, by_row[0]);
  for (int r = 0; r < kTileRows; ++r) {
    for (int k = 0; k < kBlock; k += kLanes) {
      const int part = k * Tile::kParts / kBlock;
      const Vec values = load(reinterpret_cast<const std::uint8_t*>(by_row[r]) + k);
      store(panel + r * kBlock + k, fma(values, splat(scale[part][r]), splat(shift[part][r])));
    }
  }
}

template <typename T>
inline void dequantize(const FloatTile<T>& tile, int, float* panel) {
  transpose(tile.values[0], kBlock, kTileRows, panel);
}

}  // namespace
}  // namespace giveway::kernels
