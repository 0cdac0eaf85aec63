#pragma once

#include <cstddef>
#include <cstdint>

// What the files of this folder share with the rest of the program: plain data only. They are compiled for
// instructions that the CPU may lack, so no inline function may be shared with them.

namespace giveway::kernels {

constexpr int kBlock = 32;      ///< Values that share a scale, in weights and in activations.
constexpr int kTileRows = 16;   ///< Output rows in a tile of weights.
constexpr int kPageCells = 32;  ///< Tokens in a page of keys and values.
constexpr int kPanel = 32;      ///< Columns that the float kernels take at once.
constexpr int kMaxHeadDim = 256;
constexpr int kMaxQueryRows = 48;  ///< Tokens times query heads in one call of an attention kernel.

/// One Q8_0 block from each of 16 output rows. A tile is a run of these along the input, and fills exactly the bytes
/// of the 16 rows that it was made from. A vector lane is an output row, so products need no horizontal sum.
struct TileBlock {
  std::uint16_t scale[kTileRows];               ///< f16
  std::int8_t quant[kBlock / 4][kTileRows][4];  ///< Input `4 * g + i` of row `r` is at [g][r][i].
};

/// Rows of floats, `stride` floats apart.
struct Rows {
  float* data;
  std::ptrdiff_t stride;
};

/// c[m][n] += sum over k of a[m * a_row + k * a_step] * b[k][n], in the order of k. `columns` is whole panels.
struct Gemm {
  const float* a;
  std::ptrdiff_t a_row;
  std::ptrdiff_t a_step;
  Rows b;
  Rows c;
  int rows;
  int columns;
  int depth;
};

/// Consecutive tokens of one sequence, at the query heads that share one KV head. A page of keys is
/// [head_dim][32 cells], and a page of values is [32 cells][head_dim].
struct QueryBlock {
  const void* keys;
  const void* values;
  bool half;  ///< f16 or f32.
  const std::int32_t* pages;
  int head_dim;
  int group;
  int position;  ///< Of the first token.
  int tokens;
  float scale;
  Rows queries;  ///< A row is a token, and starts at the group's first head.
};

/// What attention's backward pass keeps for each (token, query head) between its two steps, in one row:
/// [probabilities: keys][score gradients: keys][query: head_dim][output gradient: head_dim].
struct ScoreRows {
  Rows rows;
  int keys;  ///< Whole pages.
};

/// The tuned kernels of one instruction set. In none does the order of a sum depend on how the work was divided.
struct KernelSet {
  const char* name;
  /// The bytes that `quantize` writes for a block.
  std::size_t activation_block_bytes;
  void (*quantize)(const float* x, int blocks, void* activations);
  /// y[row][16 * tile + r] for quantized rows of `blocks` blocks.
  void (*product)(const TileBlock* weights, int tiles, int blocks, const void* activations, int rows, Rows y);
  /// dx[row][0..32) += dy[row][0..16 * tiles) times one block of each tile.
  void (*product_backward)(const TileBlock* weights, int tiles, int blocks, Rows dy, int rows, Rows dx);
  void (*gemm)(const Gemm& gemm);
  /// y[row][i] = scale * (x[row] . factor[i]) over `width` values, which is whole panels.
  void (*dots)(Rows x, int rows, Rows factor, int count, int width, float scale, Rows y);
  /// Writes one token's key and value for one head to `cell`, counted from the start of `keys` and `values`.
  void (*store_cell)(const float* key, const float* value, int head_dim, bool half, std::int64_t cell, void* keys,
                     void* values);
  void (*attend)(const QueryBlock& block, Rows out);
  /// Writes the queries' gradient and fills `scores`.
  void (*attend_backward)(const QueryBlock& block, Rows d_out, Rows d_queries, const ScoreRows& scores);
};

#ifdef __x86_64__
extern const KernelSet kAvx2;
extern const KernelSet kAvx512;
#endif

}  // namespace giveway::kernels
