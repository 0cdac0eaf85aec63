#pragma once

#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "base/json.h"

namespace giveway::bench {

using Random = std::mt19937_64;
using Samples = std::vector<double>;

/// Interpolates between the two nearest samples. `share` is from 0 to 1.
std::optional<double> percentile(Samples samples, double share);
std::optional<double> median(const Samples& samples);
/// Nothing unless both are there and `below` is positive.
std::optional<double> ratio(std::optional<double> above, std::optional<double> below);
/// `count`, `p50`, `p95`, `p99` and `max`, which are null without a sample.
Json summarize(const Samples& samples);

/// One turn's time without training, the same turn's time with it, and its time without training once more.
struct PairedTurn {
  double without = 0;
  double with = 0;
  double control = 0;
};
using PairedTurns = std::vector<PairedTurn>;
/// `with` or `control`.
using Side = double PairedTurn::*;

// Slowdowns are 1 - time without / time on that side, in millionths. There must be a turn.

/// Over the sums.
double slowdown_ppm(const PairedTurns& turns, Side side = &PairedTurn::with);
Samples each_slowdown_ppm(const PairedTurns& turns, Side side);
/// The p95 of single turns' slowdowns, less the control's, which is the machine's noise.
double p95_beyond_control_ppm(const PairedTurns& turns);
/// Of the p95 of the turns' times.
double slowdown_of_p95_ppm(const PairedTurns& turns);

struct Interval {
  std::optional<double> low;
  std::optional<double> high;
};

/// A 95% bootstrap interval for a statistic of all turns. Turns of one pair of stretches share the machine's noise,
/// so pairs are resampled first, and then the turns inside each. No pair may be empty.
Interval interval_of(const std::function<double(const PairedTurns&)>& statistic, const std::vector<PairedTurns>& pairs,
                     Random& random);

}  // namespace giveway::bench
