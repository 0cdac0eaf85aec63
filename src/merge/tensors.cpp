#include "merge/tensors.h"

#include <numeric>

#include "base/error.h"

namespace giveway::merge {
namespace {

/// W + scale * B A. `head_dim` is not 0 if the tensor's rows are interleaved as in GGUF.
LazyTensor with_pair(const LazyTensor& weights, const formats::AdapterFile& adapter, const formats::LoraPair& pair,
                     int head_dim) {
  const std::int64_t rank = adapter.rank;
  const std::int64_t columns = weights.columns();
  if (std::ssize(pair.a) != rank * columns || std::ssize(pair.b) != rank * weights.rows())
    refuse("The base's files do not have the shapes of the model that is being served.");
  const auto read = [weights, &pair, rank, columns, head_dim, scale = adapter.alpha / static_cast<float>(rank)](
                        std::int64_t first, std::int64_t count) {
    std::vector<float> rows = weights.read(first, count);
    std::vector<float> change(columns);
    for (std::int64_t row = 0; row < count; ++row) {
      const std::int64_t of_b = head_dim > 0 ? formats::deinterleaved_row(first + row, head_dim) : first + row;
      std::ranges::fill(change, 0);
      for (std::int64_t k = 0; k < rank; ++k) {
        const float b = scale * pair.b[of_b * rank + k];
        const float* a = &pair.a[k * columns];
        for (std::int64_t column = 0; column < columns; ++column) change[column] += b * a[column];
      }
      for (std::int64_t column = 0; column < columns; ++column) rows[row * columns + column] += change[column];
    }
    return rows;
  };
  return {weights.shape, read, std::nullopt};
}

}  // namespace

std::int64_t LazyTensor::rows() const {
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
}

std::string folder_root(const LazyTensors& tensors) {
  for (const std::string root : {"model.language_model.", "language_model.model."}) {
    if (tensors.contains(root + "embed_tokens.weight")) return root;
  }
  return "model.";
}

std::string folder_head(const std::string& root) {
  return root.starts_with("language") ? "language_model.lm_head.weight" : "lm_head.weight";
}

MergedTensors merge_tensors(const formats::ModelFiles& files, const formats::AdapterFile& adapter,
                            model::Config& config) {
  MergedTensors merged;
  LazyTensors& tensors = merged.tensors;
  for (const auto& [name, stored] : files.tensors()) {
    LazyTensor& tensor = tensors[name];
    tensor.shape = stored.shape.empty() ? std::vector<std::int64_t>{1} : stored.shape;
    tensor.read = [copy = stored](std::int64_t first, std::int64_t count) { return copy.read_floats(first, count); };
    tensor.stored = stored;
  }
  const auto named = [&](const std::string& name) -> LazyTensor& {
    if (!tensors.contains(name)) refuse("The base's files have no tensor {}.", name);
    return tensors[name];
  };
  const bool is_gguf = files.gguf() != nullptr;
  const std::string root = folder_root(tensors);
  const std::string head = is_gguf ? "output.weight" : folder_head(root);
  if (config.tied_head) tensors.erase(head);

  for (const formats::LoraPair& pair : adapter.pairs) {
    const formats::TargetNames& names = formats::kTargetNames[pair.target];
    std::string name = is_gguf ? fmt::format("blk.{}.{}.weight", pair.layer, names.gguf)
                               : fmt::format("{}layers.{}.{}.{}.weight", root, pair.layer, names.module, names.peft);
    if (pair.target == formats::kLmHead) {
      name = head;
      if (std::exchange(config.tied_head, false))
        tensors[head] = named(is_gguf ? "token_embd.weight" : root + "embed_tokens.weight");
    }
    LazyTensor& tensor = named(name);
    MergedTensors::Change& change = merged.changes.emplace_back();
    change.before = tensor;
    change.after = tensor = with_pair(change.before, adapter, pair,
                                      is_gguf && pair.target <= formats::kKey ? config.interleaved_head() : 0);
  }
  return merged;
}

}  // namespace giveway::merge
