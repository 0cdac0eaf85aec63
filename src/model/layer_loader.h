#pragma once

#include <fmt/format.h>

#include "model/loader.h"

namespace giveway::model {

/// What a mixer or a feed loads itself from: the loader, and the names of one layer's tensors.
class LayerLoader {
 public:
  /// For the layer after those that `model` has.
  LayerLoader(Loader& loader, const Model& model)
      : loader_(loader), model_(model), layer_(static_cast<int>(model.layers.size())) {}

  Loader& loader() const { return loader_; }
  const Model& model() const { return model_; }
  const Config& config() const { return model_.config; }
  int layer() const { return layer_; }
  /// Where this layer's part of a sequence's recurrent state begins.
  std::size_t state_offset() const { return model_.state_floats(); }

  /// A tensor's full name, from its name within a layer in GGUF and in Hugging Face's folders.
  std::string name(std::string_view gguf, std::string_view folder, std::string_view ending = ".weight") const {
    if (loader_.is_gguf()) return fmt::format("blk.{}.{}{}", layer_, gguf, ending);
    return fmt::format("{}layers.{}.{}{}", loader_.root(), layer_, folder, ending);
  }

  Loader::Source source_of(Target target, std::string_view ending = ".weight") const {
    const formats::TargetNames& names = formats::kTargetNames[target];
    const bool interleaved = target <= kKey && loader_.is_gguf() && config().family.gguf_interleaves_heads;
    return {name(names.gguf, fmt::format("{}.{}", names.module, names.peft), ending), config().inputs(target),
            config().outputs(target), interleaved};
  }

 private:
  Loader& loader_;
  const Model& model_;
  int layer_;
};

}  // namespace giveway::model
