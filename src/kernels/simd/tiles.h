#pragma once

// How weights lie in memory for the tuned kernels. A tile is 16 output rows, and fills exactly the bytes that ggml
// gives those rows. It is a run of one of these structs along the input. A vector lane is an output row, so products
// need no horizontal sum.

#include <cstdint>

namespace giveway::kernels {

constexpr int kBlock = 32;     ///< Consecutive inputs. A block of activations shares a scale.
constexpr int kTileRows = 16;  ///< Output rows in a tile of weights.
constexpr int kQuads = kBlock / 4;

using Half = std::uint16_t;
enum class BFloat16 : std::uint16_t {};

/// One block of each row, as unsigned integers. A word's four bytes belong to a quad of four consecutive inputs.
/// With 8 bits, plane `g` is quad `g`. With fewer, planes 0 to 3 hold the low nibbles of quads `g` and `g + 4`, and
/// the other planes hold the bits above those, from the first quad's up.
template <int Bits>
using Planes = std::uint32_t[Bits][kTileRows];

/// Q4_0, Q5_0 and Q8_0: weight = scale * (q - kZero).
template <int Bits>
struct PlainTile {
  static constexpr int kBits = Bits;
  static constexpr int kBlocks = 1;
  static constexpr int kParts = 1;  ///< Of a block, each with a scale of its own.
  static constexpr int kZero = 1 << (Bits - 1);
  Half scale[kTileRows];
  Planes<Bits> blocks[kBlocks];
};

/// Q4_K and Q5_K: weight = scale * s * q - min_scale * m, with six bits of s and of m for each block.
template <int Bits>
struct MinTile {
  static constexpr int kBits = Bits;
  static constexpr int kBlocks = 8;
  static constexpr int kParts = 1;
  static constexpr int kZero = 0;
  Half scale[kTileRows];
  Half min_scale[kTileRows];
  std::uint32_t low_sixes[2][kTileRows];  ///< A nibble for each block: of s, then of m.
  std::uint32_t high_sixes[kTileRows];    ///< Two bits for each block: of s, then of m.
  Planes<Bits> blocks[kBlocks];
};

/// Q6_K: weight = scale * s * (q - kZero), with an s for each half of a block.
struct SixTile {
  static constexpr int kBits = 6;
  static constexpr int kBlocks = 8;
  static constexpr int kParts = 2;
  static constexpr int kZero = 32;
  std::int8_t part_scale[kBlocks * kParts][kTileRows];
  Planes<kBits> blocks[kBlocks];
  Half scale[kTileRows];
};

/// f32, f16 and bf16.
template <typename T>
struct FloatTile {
  static constexpr int kBlocks = 1;
  T values[kBlock][kTileRows];
};

/// The tiled types, in the order of every table of them.
enum TileType : std::uint8_t { kQ4_0, kQ5_0, kQ8_0, kQ4_K, kQ5_K, kQ6_K, kF32, kF16, kBf16, kTileTypes };

}  // namespace giveway::kernels
