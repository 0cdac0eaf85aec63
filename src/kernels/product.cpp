#include "kernels/product.h"

#include <cstring>
#include <numeric>

namespace giveway::kernels {
namespace {

/// ggml's block of Q8_0.
struct StockBlock {
  std::uint16_t scale;
  std::int8_t quant[kBlock];
};
static_assert(sizeof(TileBlock) == kTileRows * sizeof(StockBlock));

/// Tokens whose activations stay in the second-level cache while the weights pass. Every register tile divides it.
constexpr int kTokensPerTask = 120;
constexpr int kTasksPerThread = 4;

int blocks_of(const Tensor* weights) { return static_cast<int>(weights->ne[0] / kBlock); }
int tiles_of(const Tensor* weights) { return static_cast<int>(weights->ne[1] / kTileRows); }

const TileBlock* tile_at(const Tensor* weights, std::int64_t tile) {
  return static_cast<const TileBlock*>(weights->data) + tile * blocks_of(weights);
}

Tensor* tuned_product(Graph& graph, Matrix weights, Tensor* x) {
  const int blocks = blocks_of(weights.tensor);
  const auto row_bytes = static_cast<std::int64_t>(blocks * weights.set->activation_block_bytes);
  const auto tokens = static_cast<int>(x->ne[1]);

  Tensor* quantized = graph.custom(GGML_TYPE_I8, row_bytes, tokens, {x}, [=](Tensor* out, Worker worker) {
    worker.share(tokens, [&](int first, int count) {
      for (int row = first; row < first + count; ++row) {
        weights.set->quantize(rows_at(x, row).data, blocks, static_cast<char*>(out->data) + row * row_bytes);
      }
    });
  });

  return graph.custom(
      GGML_TYPE_F32, weights.tensor->ne[1], tokens, {quantized, weights.tensor}, [=](Tensor* y, Worker worker) {
        const int tiles = tiles_of(weights.tensor);
        const int parts = std::min(tiles, worker.count() * kTasksPerThread);
        worker.take(parts * divide_up(tokens, kTokensPerTask), [&](int task) {
          const int row = task / parts * kTokensPerTask;
          const int first = tiles * (task % parts) / parts;
          const int end = tiles * (task % parts + 1) / parts;
          weights.set->product(tile_at(weights.tensor, first), end - first, blocks,
                               static_cast<const char*>(quantized->data) + row * row_bytes,
                               std::min(kTokensPerTask, tokens - row), rows_at(y, row, first * kTileRows));
        });
      });
}

Tensor* tuned_backward(Graph& graph, Matrix weights, Tensor* dy, Tensor* sum) {
  const auto body = [=](Tensor* dx, Worker worker) {
    const int blocks = blocks_of(weights.tensor);
    const auto tokens = static_cast<int>(dy->ne[1]);
    worker.take(blocks, [&](int block) {
      for (int row = 0; !sum && row < tokens; ++row) std::fill_n(rows_at(dx, row, block * kBlock).data, kBlock, 0.0F);
      weights.set->product_backward(tile_at(weights.tensor, 0) + block, tiles_of(weights.tensor), blocks, rows_at(dy),
                                    tokens, rows_at(dx, 0, block * kBlock));
    });
  };
  if (sum) return graph.custom_in_place(sum, {dy, weights.tensor}, body);
  return graph.custom(GGML_TYPE_F32, weights.tensor->ne[0], dy->ne[1], {dy, weights.tensor}, body);
}

/// Dequantizes a strip of rows at a time, so that no float copy of the whole matrix exists.
Tensor* stock_backward(Graph& graph, Tensor* weights, Tensor* dy, Tensor* sum) {
  constexpr std::int64_t kStripRows = 1024;
  ggml_context* context = graph.context();
  for (std::int64_t first = 0; first < weights->ne[1]; first += kStripRows) {
    std::vector<std::int32_t> ids(std::min(kStripRows, weights->ne[1] - first));
    std::iota(ids.begin(), ids.end(), first);
    Tensor* strip = graph.turned(ggml_get_rows(context, weights, graph.input(ids)));
    Tensor* part = ggml_mul_mat(context, strip, ggml_cont(context, graph.columns(dy, first, std::ssize(ids))));
    sum = graph.run(sum ? ggml_add_inplace(context, sum, part) : part);
  }
  return sum;
}

void untile_row(const Tensor* weights, std::int32_t row, float* to) {
  const TileBlock* tile = tile_at(weights, row / kTileRows);
  for (int block = 0; block < blocks_of(weights); ++block) {
    const float scale = ggml_fp16_to_fp32(tile[block].scale[row % kTileRows]);
    for (int i = 0; i < kBlock; ++i) *to++ = scale * tile[block].quant[i / 4][row % kTileRows][i % 4];
  }
}

}  // namespace

bool can_tile(ggml_type type, std::int64_t outputs) { return type == GGML_TYPE_Q8_0 && outputs % kTileRows == 0; }

void tile_rows(std::span<std::byte> rows, std::int64_t inputs) {
  const std::int64_t blocks = inputs / kBlock;
  std::vector<StockBlock> stock(kTileRows * blocks);
  const std::size_t tile_bytes = stock.size() * sizeof(StockBlock);
  for (std::size_t at = 0; at < rows.size(); at += tile_bytes) {
    std::memcpy(stock.data(), &rows[at], tile_bytes);
    auto* tile = reinterpret_cast<TileBlock*>(&rows[at]);
    for (std::int64_t block = 0; block < blocks; ++block) {
      for (int row = 0; row < kTileRows; ++row) {
        const StockBlock& from = stock[row * blocks + block];
        tile[block].scale[row] = from.scale;
        for (int g = 0; g < kBlock / 4; ++g) std::memcpy(tile[block].quant[g][row], from.quant + 4 * g, 4);
      }
    }
  }
}

Tensor* product(Graph& graph, Matrix weights, Tensor* x) {
  return weights.set ? tuned_product(graph, weights, x) : ggml_mul_mat(graph.context(), weights.tensor, x);
}

Tensor* product_backward(Graph& graph, Matrix weights, Tensor* dy, Tensor* sum) {
  return weights.set ? tuned_backward(graph, weights, dy, sum) : stock_backward(graph, weights.tensor, dy, sum);
}

Tensor* look_up(Graph& graph, Matrix weights, Tensor* ids) {
  if (!weights.set) return ggml_get_rows(graph.context(), weights.tensor, ids);
  return graph.custom(GGML_TYPE_F32, weights.tensor->ne[0], ids->ne[0], {ids}, [=](Tensor* out, Worker worker) {
    worker.share(ids->ne[0], [&](int first, int count) {
      for (int i = first; i < first + count; ++i) {
        untile_row(weights.tensor, static_cast<const std::int32_t*>(ids->data)[i], rows_at(out, i).data);
      }
    });
  });
}

}  // namespace giveway::kernels
