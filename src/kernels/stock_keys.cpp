#include "kernels/stock_keys.h"

#include <bit>

namespace giveway::kernels::stock {
namespace {

/// It is minus infinity in f16.
constexpr float kHidden = -1e30F;

/// The positions that the token at `at` sees: the first, and the one after the last.
std::pair<int, int> seen_from(const Segment& segment, int at, int window) {
  return {std::max(0, at - window + 1), segment.length > 0 ? std::min(segment.length, at + window) : at + 1};
}

int end_of(const Segment& segment, int window) { return seen_from(segment, segment.end() - 1, window).second; }

}  // namespace

int Keys::needed_by(const Segment& segment, int window) {
  return end_of(segment, window) - seen_from(segment, segment.position, window).first;
}

Keys Keys::seen_by(Graph& graph, Segments run, int window, Tensor* hidden) {
  Keys keys{run, window, hidden != nullptr, hidden};
  const auto needed = [keys] {
    int most = 0;
    for (const Segment& segment : keys.run)
      most = std::max(most, end_of(segment, keys.window) - keys.first_of(segment));
    return most;
  };
  const auto room_for = [&graph, window, single = keys.rows() == 1](int seen) {
    return room_for_keys(graph, seen, single, std::max(seen, window));
  };
  keys.count = room_for(needed());
  graph.fits_while([needed, room_for, count = keys.count] { return needed() <= count && count <= room_for(needed()); });
  return keys;
}

std::array<std::int64_t, 5> Keys::key(std::int64_t one, std::int64_t other) const {
  const auto both = [](std::int64_t high, std::int64_t low) { return high << 32 | low; };
  return {both(run.front().row, rows()), both(sequences(), from_start), window, count, both(one, other)};
}

Tensor* Keys::cells_of_heads(Graph& graph, int heads, std::int64_t cells_of_head) const {
  const auto fill = [*this, heads, cells_of_head](std::span<std::int32_t> all) {
    auto cell = all.begin();
    for (const Segment& segment : run) {
      const int first = first_of(segment);
      const int lowest = seen_from(segment, segment.position, window).first;
      const int highest = end_of(segment, window) - 1;
      for (int i = 0; i < count; ++i) *cell++ = segment.cell(std::clamp(first + i, lowest, highest), window);
      for (int i = count; i < count * heads; ++i, ++cell) *cell = *(cell - count) + static_cast<int>(cells_of_head);
    }
  };
  return graph.once("cells", key(heads, cells_of_head),
                    [&] { return graph.changing_input<std::int32_t>(count * heads, sequences(), fill); });
}

Tensor* Keys::gather(Graph& graph, Tensor* pool) const {
  const Context context = graph.context();
  const auto heads = static_cast<int>(pool->ne[2]);
  Tensor* rows = graph.once("cells in a list", key(heads, pool->ne[1]), [&] {
    return ggml_reshape_1d(context, cells_of_heads(graph, heads, pool->ne[1]),
                           std::int64_t{count} * heads * sequences());
  });
  Tensor* gathered = ggml_get_rows(context, ggml_reshape_2d(context, pool, pool->ne[0], pool->ne[1] * heads), rows);
  return ggml_reshape_4d(context, gathered, pool->ne[0], count, heads, sequences());
}

Tensor* Keys::flash_mask(Graph& graph) const {
  // To find the keys that it can skip, CUDA reads the mask in whole tiles of 16, 32 or 64 rows.
  const int tile = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows()))), 16, 64);
  return mask(graph, 1, graph.has_cpu_kernels() ? rows() : divide_up(rows(), tile) * tile, GGML_TYPE_F16);
}

Tensor* Keys::mask(Graph& graph, int copies, int all_rows, ggml_type type) const {
  const Context context = graph.context();
  const auto in_type = [&](Tensor* mask) { return type == GGML_TYPE_F32 ? mask : ggml_cast(context, mask, type); };
  if (!hidden)
    return graph.once("mask", key(copies, type), [&] { return in_type(mask_of_positions(graph, copies, all_rows)); });

  Tensor* left_out = graph.padded(graph.columns(hidden, 0, std::min<std::int64_t>(count, hidden->ne[0])), count);
  left_out = ggml_reshape_4d(context, left_out, count, 1, rows(), sequences());
  if (copies > 1) left_out = ggml_repeat_4d(context, left_out, count, copies, rows(), sequences());
  left_out = ggml_reshape_4d(context, ggml_scale(context, left_out, kHidden), count, copies * rows(), 1, sequences());
  if (all_rows > copies * rows()) left_out = ggml_pad(context, left_out, 0, all_rows - copies * rows(), 0, 0);
  return in_type(ggml_add(context, left_out, mask_of_positions(graph, copies, all_rows)));
}

// It is made on the device. A token sees the keys that are nearer to the middle of its range than half that range.
Tensor* Keys::mask_of_positions(Graph& graph, int copies, int all_rows) const {
  const Context context = graph.context();
  const auto for_each_row = [&](auto value_of_range) {
    const auto fill = [*this, copies, all_rows, value_of_range](std::span<float> values) {
      auto value = values.begin();
      for (const Segment& segment : run) {
        for (int at = segment.position; at < segment.end(); ++at) {
          const auto [first, end] = seen_from(segment, at, window);
          value = std::fill_n(value, copies, value_of_range(first - first_of(segment), end - first_of(segment)));
        }
        value = std::fill_n(value, all_rows - copies * segment.rows, -1.0F);
      }
    };
    return graph.changing_input<float>(1, all_rows * sequences(), fill);
  };
  return graph.once("mask of positions", key(copies, all_rows), [&] {
    Tensor* middles = for_each_row([](int first, int end) { return static_cast<float>(first + end - 1) / 2; });
    Tensor* halves = for_each_row([](int first, int end) { return static_cast<float>(end - first) / 2; });
    Tensor* places =
        ggml_repeat_4d(context, ggml_arange(context, 0, static_cast<float>(count), 1), count, middles->ne[1], 1, 1);
    Tensor* beyond = ggml_sub(context, ggml_abs(context, ggml_sub(context, places, middles)), halves);
    return ggml_reshape_4d(context, ggml_scale(context, ggml_step(context, beyond), kHidden), count, all_rows, 1,
                           sequences());
  });
}

}  // namespace giveway::kernels::stock
