#pragma once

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

/// One turn's time without training, and the same turn's time with it.
struct PairedTurn {
  double without = 0;
  double with = 0;
};
using PairedTurns = std::vector<PairedTurn>;

/// 1 - time without / time with, over the sums, in millionths. There must be a turn.
double slowdown_ppm(const PairedTurns& turns);

struct Interval {
  std::optional<double> low;
  std::optional<double> high;
};

/// A 95% bootstrap interval for the slowdown of all turns. Turns of one pair of stretches share the machine's noise,
/// so pairs are resampled first, and then the turns inside each. No pair may be empty.
Interval slowdown_interval(const std::vector<PairedTurns>& pairs, Random& random);

}  // namespace giveway::bench
