#pragma once

#include <optional>
#include <vector>

#include "bench/give_way.h"
#include "bench/statistics.h"
#include "bench/target.h"

namespace giveway::bench {

/// A one-line request that was sent while a long read went on.
struct Probe {
  Millis delay;
  Timing timing;
};

/// Times are in milliseconds, and rates in pieces a second. A read's time is the time to its first token.
struct GiveWaySamples {
  int read_tokens = 0;
  Samples idle_waits;
  Samples reads_alone;
  Samples reads_probed_once;
  Samples next_turn_waits;
  std::vector<Probe> probes;
  std::vector<Probe> probes_beside_stream;

  struct Stream {
    Samples gaps;
    Samples rates;
    /// The waits for the first token of its next turn, which are not among the gaps.
    Samples restarts;
  };
  Stream usual_stream;
  Stream stream_in_read;

  struct Flood {
    double read = 0;
    /// If not, the read ended only after the flood was called off.
    bool in_time = false;
  };
  std::optional<Flood> flood;
};

GiveWaySamples measure_give_way(const Target& target, const GiveWayOptions& options);

}  // namespace giveway::bench
