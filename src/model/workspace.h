#pragma once

#include <map>
#include <string_view>
#include <tuple>

#include "device/storage.h"

namespace giveway::model {

/// Adds to a storage the tensors that layers ask for. Requests with one role, shape and device get the same tensor, so
/// layers that run one after another share a workspace, and a layer whose tensors must last gets one of its own.
class Workspace {
 public:
  /// `rows` is the most tokens that a tensor holds.
  Workspace(device::Storage& storage, int rows) : storage_(storage), rows_(rows) {}

  /// [width, rows, heads]. The role must be a literal.
  ggml_tensor* tensor(const device::Device& device, std::string_view role, int width, int heads = 1,
                      ggml_type type = GGML_TYPE_F32) {
    ggml_tensor*& found = tensors_[{device.index, role, width, heads, type}];
    if (!found) found = storage_.on(device).add(type, width, rows_, heads);
    return found;
  }

 private:
  device::Storage& storage_;
  int rows_;
  std::map<std::tuple<int, std::string_view, int, int, ggml_type>, ggml_tensor*> tensors_;
};

}  // namespace giveway::model
