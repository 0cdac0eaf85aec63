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

double slowdown_ppm(const PairedTurns& turns, Side side) {
  PairedTurn sum;
  for (const PairedTurn& turn : turns) {
    sum.without += turn.without;
    sum.*side += turn.*side;
  }
  return (1 - sum.without / sum.*side) * 1e6;
}

Samples each_slowdown_ppm(const PairedTurns& turns, Side side) {
  Samples each;
  for (const PairedTurn& turn : turns) each.push_back(slowdown_ppm({turn}, side));
  return each;
}

double p95_beyond_control_ppm(const PairedTurns& turns) {
  const auto p95 = [&](Side side) { return percentile(each_slowdown_ppm(turns, side), 0.95).value_or(0); };
  return p95(&PairedTurn::with) - p95(&PairedTurn::control);
}

double slowdown_of_p95_ppm(const PairedTurns& turns) {
  const auto p95 = [&](Side side) {
    Samples times;
    for (const PairedTurn& turn : turns) times.push_back(turn.*side);
    return percentile(times, 0.95).value_or(0);
  };
  return slowdown_ppm({{p95(&PairedTurn::without), p95(&PairedTurn::with)}});
}

Interval interval_of(const std::function<double(const PairedTurns&)>& statistic, const std::vector<PairedTurns>& pairs,
                     Random& random) {
  constexpr int kResamples = 2000;
  Samples slowdowns;
  for (int i = 0; i < kResamples; ++i) {
    PairedTurns resample;
    for (std::size_t drawn = 0; drawn < pairs.size(); ++drawn) {
      const PairedTurns& pair = pairs[random() % pairs.size()];
      std::generate_n(std::back_inserter(resample), pair.size(), [&] { return pair[random() % pair.size()]; });
    }
    slowdowns.push_back(statistic(resample));
  }
  return {percentile(slowdowns, 0.025), percentile(slowdowns, 0.975)};
}

}  // namespace giveway::bench
