#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace giveway::device {

/// A device, as far as the split of layers needs to know it.
struct DeviceMemory {
  std::string name;
  std::size_t free_bytes;
};

/// How many of the last layers each device takes, in order, in proportion to its memory. The first layers that are left
/// stay on the CPU. It refuses `wanted` layers that do not fit. Without `wanted`, it takes as many as leave space for
/// the KV pool and for training.
std::vector<int> split_layers(std::span<const std::size_t> layer_bytes, std::span<const DeviceMemory> devices,
                              std::optional<int> wanted);

}  // namespace giveway::device
