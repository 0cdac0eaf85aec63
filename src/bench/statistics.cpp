#include "bench/statistics.h"

#include <algorithm>
#include <cmath>

namespace giveway::bench {

std::optional<double> percentile(Samples samples, double share) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  const double rank = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)], rank - std::floor(rank));
}

std::optional<double> median(const Samples& samples) { return percentile(samples, 0.5); }

std::optional<double> ratio(std::optional<double> above, std::optional<double> below) {
  if (!above || !below || *below <= 0) return std::nullopt;
  return *above / *below;
}

Json summarize(const Samples& samples) {
  return {{"count", samples.size()},
          {"p50", or_null(median(samples))},
          {"p95", or_null(percentile(samples, 0.95))},
          {"p99", or_null(percentile(samples, 0.99))},
          {"max", or_null(percentile(samples, 1))}};
}

double slowdown_ppm(const PairedTurns& turns) {
  PairedTurn sum;
  for (const PairedTurn& turn : turns) {
    sum.without += turn.without;
    sum.with += turn.with;
  }
  return (1 - sum.without / sum.with) * 1e6;
}

Interval slowdown_interval(const std::vector<PairedTurns>& pairs, Random& random) {
  constexpr int kResamples = 2000;
  Samples slowdowns;
  for (int i = 0; i < kResamples; ++i) {
    PairedTurns resample;
    for (std::size_t drawn = 0; drawn < pairs.size(); ++drawn) {
      const PairedTurns& pair = pairs[random() % pairs.size()];
      std::generate_n(std::back_inserter(resample), pair.size(), [&] { return pair[random() % pair.size()]; });
    }
    slowdowns.push_back(slowdown_ppm(resample));
  }
  return {percentile(slowdowns, 0.025), percentile(slowdowns, 0.975)};
}

}  // namespace giveway::bench
