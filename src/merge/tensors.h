#pragma once

#include <functional>

#include "formats/adapter_file.h"
#include "formats/model_files.h"
#include "model/config.h"

namespace giveway::merge {

/// A tensor whose rows are computed when they are read, so that no whole one is ever in memory.
struct LazyTensor {
  std::vector<std::int64_t> shape;  ///< With the columns last.
  std::function<std::vector<float>(std::int64_t first, std::int64_t count)> read;
  std::optional<formats::StoredTensor> stored;  ///< If it is that one, unchanged.

  std::int64_t columns() const { return shape.back(); }
  std::int64_t rows() const;
};

/// By their names in one of the two formats.
using LazyTensors = std::map<std::string, LazyTensor>;

/// What the names of a folder's text model begin with.
std::string folder_root(const LazyTensors& tensors);
std::string folder_head(const std::string& root);

/// A model's tensors with an adapter added, in the format of its files.
struct MergedTensors {
  /// One adapted matrix.
  struct Change {
    LazyTensor before;
    LazyTensor after;
  };

  LazyTensors tensors;
  std::vector<Change> changes;
};

/// If the adapter has the output layer, and that is tied to the embedding, it gets a tensor of its own and `config`
/// then says so. The adapter must outlive the tensors.
MergedTensors merge_tensors(const formats::ModelFiles& files, const formats::AdapterFile& adapter,
                            model::Config& config);

}  // namespace giveway::merge
