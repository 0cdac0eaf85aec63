#pragma once

#include "merge/tensors.h"

// A text model's tensors from one format's names and layout to the other's. A vision tower and a drafting layer are
// left behind.
namespace giveway::merge {

LazyTensors to_gguf_tensors(const LazyTensors& folder, const model::Config& config);
LazyTensors to_folder_tensors(LazyTensors gguf, const model::Config& config);

/// Newer GGUF files store two of a delta net's projections as one tensor, which older readers do not know.
void split_joined(LazyTensors& gguf, const model::Config& config);

}  // namespace giveway::merge
