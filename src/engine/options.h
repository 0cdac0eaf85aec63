#pragma once

#include <ggml.h>

#include <optional>

#include "base/clock.h"

namespace giveway::engine {

/// Turns that may wait for a place. One more is refused.
constexpr int kQueueLimit = 256;

struct Options {
  int threads = 1;
  int side_threads = 0;  ///< How many of them train while the side lane runs. With 0 it never does.
  int context = 0;       ///< The longest turn, in tokens.
  int pages = 0;         ///< At least least_pages(context).
  ggml_type cache_type = GGML_TYPE_F16;
  int parallel = 8;
  Millis slice{5};  ///< 0 gives way at every possible point.
  std::optional<Millis> max_gap;
};

/// The smallest pool that holds the longest turn beside the pages that are kept for short ones.
int least_pages(int context);
/// The recurrent states in the pool: two for each place, the kept one included, and two more that are always snapshots.
constexpr int states_for(int parallel) { return 2 * (parallel + 1) + 2; }

}  // namespace giveway::engine
