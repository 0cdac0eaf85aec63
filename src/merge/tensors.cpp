#include "merge/tensors.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "model/plain_tensors.h"
#include "model/tensor_names.h"

namespace giveway::merge {
namespace {

constexpr const char* kHeadName = "output.weight";

/// W + scale * B A
StoredTensor with_pair(const StoredTensor& weights, const formats::AdapterFile& adapter,
                       const formats::LoraPair& pair) {
  const std::int64_t rank = adapter.rank;
  const std::int64_t columns = weights.columns;
  if (std::ssize(pair.a) != rank * columns || std::ssize(pair.b) != rank * weights.rows)
    refuse("The base's files do not have the shapes of the model that is being served.");
  const auto read = [weights, &pair, rank, columns, scale = adapter.alpha / static_cast<float>(rank)](
                        std::int64_t first, std::int64_t count) {
    std::vector<float> rows = weights.read_floats(first, count);
    std::vector<float> change(columns);
    for (std::int64_t row = 0; row < count; ++row) {
      std::ranges::fill(change, 0);
      for (std::int64_t k = 0; k < rank; ++k) {
        const float b = scale * pair.b[(first + row) * rank + k];
        const float* a = &pair.a[k * columns];
#pragma omp simd
        for (std::int64_t column = 0; column < columns; ++column) change[column] += b * a[column];
      }
      for (std::int64_t column = 0; column < columns; ++column) rows[row * columns + column] += change[column];
    }
    return rows;
  };
  return formats::computed(weights, weights.shape, read);
}

/// What config.json says of RoPE, and GGUF has as tensors.
void add_rope_tensors(TensorIndex& gguf, const model::Config& config) {
  using enum model::RopeScaling::Kind;
  const auto add = [&](const char* name, const std::vector<float>& divisors) {
    gguf[name] =
        formats::computed({}, {std::ssize(divisors)}, [divisors](std::int64_t, std::int64_t) { return divisors; });
  };
  const model::RopeScaling& scaling = config.rope_scaling;
  if (scaling.kind == kLlama3 || scaling.kind == kProportional) add("rope_freqs.weight", config.rope.divisors);
  if (scaling.kind != kLong) return;
  add("rope_factors_short.weight", scaling.short_divisors);
  add("rope_factors_long.weight", scaling.long_divisors);
}

}  // namespace

MergedTensors merge_tensors(const formats::ModelFiles& files, const formats::AdapterFile& adapter, bool to_gguf,
                            model::Config& config) {
  TensorIndex plain = model::plain_tensors(files, config).model;
  const auto named = [&](const std::string& name) -> const StoredTensor& {
    if (!plain.contains(name)) refuse("The base's files have no tensor {}.", name);
    return plain[name];
  };
  MergedTensors merged;
  TensorIndex adapted;
  for (const formats::LoraPair& pair : adapter.pairs) {
    const bool is_head = pair.target == formats::kLmHead;
    const std::string name =
        is_head ? kHeadName : model::name_in_layer(pair.layer, model::stem_of(config.family, pair.target));
    const StoredTensor& before = named(is_head && std::exchange(config.tied_head, false) ? "token_embd.weight" : name);
    adapted[name] = with_pair(before, adapter, pair);
    merged.changes.push_back({before, adapted[name]});
  }
  // merge() takes only what is missing, so the adapted tensors win.
  if (!to_gguf && !files.gguf()) {
    const std::string root = model::folder_root(files.tensors());
    merged.tensors = model::as_folder(adapted, config, root);
    merged.tensors.merge(TensorIndex(files.tensors()));
    if (config.tied_head) merged.tensors.erase(model::to_folder_name(config.family, root, kHeadName).value_or(""));
    return merged;
  }
  adapted.merge(plain);
  if (config.tied_head) adapted.erase(kHeadName);
  if (!files.gguf()) add_rope_tensors(adapted, config);
  merged.tensors =
      to_gguf ? model::as_gguf(std::move(adapted), config) : model::as_folder(std::move(adapted), config, "model.");
  return merged;
}

}  // namespace giveway::merge
