#include "device/split.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "base/error.h"

namespace giveway::device {
namespace {

/// The share of a device's free memory that weights take, unless the user says how many layers.
constexpr double kWeightsShare = 0.75;

struct Split {
  std::vector<int> counts;
  std::vector<std::size_t> bytes;
};

/// Lays the layers end to end along the devices' memory. Each goes to the device in which its middle lies.
Split in_proportion(std::span<const std::size_t> layers, std::span<const DeviceMemory> devices) {
  const double all_layers = std::accumulate(layers.begin(), layers.end(), 0.0);
  double all_memory = 0;
  for (const DeviceMemory& device : devices) all_memory += static_cast<double>(device.free_bytes);
  Split split{std::vector<int>(devices.size()), std::vector<std::size_t>(devices.size())};
  std::size_t device = 0;
  std::size_t device_end = devices.front().free_bytes;
  for (std::size_t before = 0; const std::size_t layer : layers) {
    const double middle = (static_cast<double>(before) + static_cast<double>(layer) / 2) / all_layers * all_memory;
    while (device + 1 < devices.size() && middle > static_cast<double>(device_end))
      device_end += devices[++device].free_bytes;
    ++split.counts[device];
    split.bytes[device] += layer;
    before += layer;
  }
  return split;
}

/// Says which device's part is past `share` of its memory, if any is.
std::optional<std::string> overflow(const Split& split, std::span<const DeviceMemory> devices, double share) {
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (static_cast<double>(split.bytes[i]) <= share * static_cast<double>(devices[i].free_bytes)) continue;
    return fmt::format("{} has {} MiB free, and its {} layers would take {} MiB", devices[i].name,
                       devices[i].free_bytes >> 20, split.counts[i], split.bytes[i] >> 20);
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> split_layers(std::span<const std::size_t> layer_bytes, std::span<const DeviceMemory> devices,
                              std::optional<int> wanted) {
  const auto last = [&](std::size_t count) { return in_proportion(layer_bytes.last(count), devices); };
  std::size_t fitting = layer_bytes.size();
  while (overflow(last(fitting), devices, kWeightsShare)) --fitting;

  const Split asked = last(std::min<std::size_t>(layer_bytes.size(), wanted.value_or(INT_MAX)));
  const std::optional<std::string> problem = overflow(asked, devices, wanted ? 1 : kWeightsShare);
  if (!problem) return asked.counts;
  if (wanted) refuse("{}. Use -ngl {}, a smaller quantization, or more devices.", *problem, fitting);
  spdlog::warn("{}. So {} layers stay on the CPU. -ngl or a smaller quantization changes that.", *problem,
               layer_bytes.size() - fitting);
  return last(fitting).counts;
}

}  // namespace giveway::device
