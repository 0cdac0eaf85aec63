#pragma once

#include <optional>

#include "base/clock.h"

namespace giveway::engine {

/// Turns that may wait for a place on one base. One more is refused.
constexpr int kQueueLimit = 256;

struct Options {
  int threads = 1;
  int side_threads = 0;  ///< How many of them train while the side lane runs. With 0 it never does.
  Millis slice{5};       ///< 0 gives way at every possible point.
  std::optional<Millis> max_gap;
  bool dedicated = false;  ///< Background work does not stand aside for other programs.
};

}  // namespace giveway::engine
