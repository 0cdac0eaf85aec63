#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/json.h"
#include "model/adapter.h"

namespace giveway::api {

/// llama-server's view of adapters: numbered, each with a scale at which it applies to the base's turns. They are in
/// memory only. Any thread may use it.
class LoraSlots {
 public:
  /// Returns an id that is never used again.
  int add(const std::string& path, std::shared_ptr<const model::Adapter> adapter, float scale);
  /// Returns whether a turn still holds the adapter.
  bool remove(int id);
  Json list() const;

  /// `scales` is an array of {id, scale}. Slots that it leaves out get 0.
  void set_scales(const Json& scales);
  /// The adapters at those scales, or at their own if it is null.
  model::AdapterSet in_use(const Json* scales) const;

 private:
  static constexpr std::size_t kMostSlots = 64;

  struct Slot {
    std::string path;
    model::AdapterUse use;
  };
  using Slots = std::map<int, Slot>;

  Slots scaled(const Json& scales) const;

  mutable std::mutex mutex_;
  Slots slots_;
  int next_id_ = 0;
};

}  // namespace giveway::api
