#pragma once

#include "catalog/load.h"
#include "formats/model_files.h"

namespace giveway::merge {

/// Files that hold the weights of the model that is being served.
struct SourceFiles {
  formats::ModelFiles files;
  model::Config config;
  std::string name;  ///< For people. It holds no folder of this machine.
};

bool holds_weights_of(const Path& path, const catalog::LoadedModel& loaded);

/// The most precise of: the files that were loaded, GGUF files beside them whose names differ only in their type, a
/// Hugging Face folder that holds them, and `cached`. Each must match the model's fingerprint and sketch. Among those
/// of 16 bits or more, one that is in the wanted format wins.
SourceFiles most_precise_source(const catalog::LoadedModel& loaded, const std::optional<Path>& cached, bool wants_gguf);

}  // namespace giveway::merge
