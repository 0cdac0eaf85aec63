#pragma once

#include "adapters/registry.h"

namespace giveway::adapters {

enum class ExportFormat : std::uint8_t { kGguf, kPeftWeights };

/// Adapters as files for others. They are on disk, so a client that reads slowly holds no memory. Any thread may use
/// it.
class Exports {
 public:
  Exports(const model::Model& model, store::Store& store, Registry& registry)
      : model_(model), store_(store), registry_(registry) {}

  std::shared_ptr<const File> open(const std::string& name, ExportFormat format);
  /// `base_id` takes the place of the base's name.
  std::string peft_config(const std::string& name, const std::optional<std::string>& base_id);
  /// Its weights in memory, once.
  formats::AdapterFile read(const std::string& name);

 private:
  const model::Model& model_;
  store::Store& store_;
  Registry& registry_;
  DeviceLock converting_;  ///< One at a time, since each takes several copies of its adapter.
  /// Conversions that some client is still reading, by the stored file or the flag's name.
  std::map<std::pair<std::string, ExportFormat>, std::weak_ptr<const File>> converted_;
};

}  // namespace giveway::adapters
