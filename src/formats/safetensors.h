#pragma once

#include <functional>
#include <span>

#include "formats/stored_tensor.h"

namespace giveway::formats {

using Metadata = std::map<std::string, std::string>;

/// Adds a file's tensors to `index`, and returns its metadata.
Metadata index_safetensors(const Path& path, TensorIndex& index);

struct FloatTensor {
  std::string name;
  std::int64_t rows;
  std::span<const float> values;
};

/// Takes the bytes of a file, in order.
using Sink = std::function<void(std::string_view)>;

/// What a header says of a tensor.
struct TensorHeading {
  std::string name;
  std::vector<std::int64_t> shape;
  ggml_type type;  ///< F32, F16 or BF16.
};

/// The tensors' bytes must follow, in this order.
void write_safetensors_header(std::span<const TensorHeading> tensors, const Metadata& metadata, const Sink& sink);
void write_safetensors(std::span<const FloatTensor> tensors, const Metadata& metadata, const Sink& sink);

}  // namespace giveway::formats
