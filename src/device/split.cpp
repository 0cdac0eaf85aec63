#include "device/split.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "base/error.h"

namespace giveway::device {
namespace {

/// The share of a device's free memory that weights take, unless the user says how many layers.
constexpr double kComfortable = 0.75;

struct Split {
  std::vector<int> counts;
  std::vector<std::size_t> bytes;
};

/// Lays the layers end to end along the rooms. Each goes to the room in which its middle lies.
Split in_proportion(std::span<const std::size_t> layers, std::span<const Room> rooms) {
  const double all_layers = std::accumulate(layers.begin(), layers.end(), 0.0);
  double all_rooms = 0;
  for (const Room& room : rooms) all_rooms += static_cast<double>(room.free_bytes);
  Split split{std::vector<int>(rooms.size()), std::vector<std::size_t>(rooms.size())};
  std::size_t room = 0;
  std::size_t room_end = rooms.front().free_bytes;
  for (std::size_t before = 0; const std::size_t layer : layers) {
    const double middle = (static_cast<double>(before) + static_cast<double>(layer) / 2) / all_layers * all_rooms;
    while (room + 1 < rooms.size() && middle > static_cast<double>(room_end)) room_end += rooms[++room].free_bytes;
    ++split.counts[room];
    split.bytes[room] += layer;
    before += layer;
  }
  return split;
}

/// Says which room's part is past `share` of its memory, if any is.
std::optional<std::string> overflow(const Split& split, std::span<const Room> rooms, double share) {
  for (std::size_t i = 0; i < rooms.size(); ++i) {
    if (static_cast<double>(split.bytes[i]) <= share * static_cast<double>(rooms[i].free_bytes)) continue;
    return fmt::format("{} has {} MiB free, and its {} layers would take {} MiB", rooms[i].name,
                       rooms[i].free_bytes >> 20, split.counts[i], split.bytes[i] >> 20);
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> split_layers(std::span<const std::size_t> layer_bytes, std::span<const Room> rooms,
                              std::optional<int> wanted) {
  const auto last = [&](std::size_t count) { return in_proportion(layer_bytes.last(count), rooms); };
  std::size_t comfortable = layer_bytes.size();
  while (overflow(last(comfortable), rooms, kComfortable)) --comfortable;

  const Split asked = last(std::min<std::size_t>(layer_bytes.size(), wanted.value_or(INT_MAX)));
  const std::optional<std::string> problem = overflow(asked, rooms, wanted ? 1 : kComfortable);
  if (!problem) return asked.counts;
  if (wanted) refuse("{}. Use -ngl {}, a smaller quantization, or more devices.", *problem, comfortable);
  spdlog::warn("{}. So {} layers stay on the CPU. -ngl or a smaller quantization changes that.", *problem,
               layer_bytes.size() - comfortable);
  return last(comfortable).counts;
}

}  // namespace giveway::device
