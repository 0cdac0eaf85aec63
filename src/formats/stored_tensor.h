#pragma once

#include <ggml.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"

namespace giveway::formats {

/// A tensor in a file, checked to lie within it.
struct StoredTensor {
  std::shared_ptr<const File> file;
  std::string name;
  std::uint64_t offset = 0;
  ggml_type type = GGML_TYPE_F32;
  std::int64_t columns = 1;         ///< The contiguous dimension.
  std::int64_t rows = 1;            ///< All the others.
  std::vector<std::int64_t> shape;  ///< As PyTorch gives it, with the columns last.

  std::size_t row_bytes() const { return ggml_row_size(type, columns); }
  void read_rows(std::int64_t first, std::int64_t count, void* into) const;
  std::vector<float> read_floats(std::int64_t first, std::int64_t count) const;
  std::vector<float> read_floats() const { return read_floats(0, rows); }
};

using TensorIndex = std::map<std::string, StoredTensor, std::less<>>;

/// Adds a tensor, or refuses one that is empty, of a type that holds no weights, or past the end of its file.
void add_checked(TensorIndex& index, StoredTensor tensor);

/// A `llama` GGUF interleaves the two halves of each head of q and k. This gives the GGUF row of Hugging Face's `row`.
constexpr std::int64_t interleaved_row(std::int64_t row, std::int64_t head_dim) {
  const std::int64_t within = row % head_dim;
  return row - within + 2 * (within % (head_dim / 2)) + within / (head_dim / 2);
}

/// The way back.
constexpr std::int64_t deinterleaved_row(std::int64_t row, std::int64_t head_dim) {
  const std::int64_t within = row % head_dim;
  return row - within + within / 2 + within % 2 * (head_dim / 2);
}

}  // namespace giveway::formats
