#include "sched/costs.h"

#include <algorithm>

namespace giveway::sched {
namespace {

/// 20 billion operations a second. It is slow on purpose: a first piece that is too small costs nothing.
constexpr Millis kFirstGuess{5e-8};
/// About how many samples an estimate remembers.
constexpr int kMemory = 24;
/// A sample counts for at most this many times the estimate, so one stall does not shrink the next slices.
constexpr double kLargestSurprise = 2;

}  // namespace

Millis StageRates::predict(int kind, double work) const {
  const Sums sums = kind < std::ssize(sums_) ? sums_[kind] : Sums{};
  return work * (sums.work > 0 ? sums.time / sums.work : kFirstGuess);
}

void StageRates::learn(int kind, double work, Millis took) {
  sums_.resize(std::max<std::size_t>(sums_.size(), kind + 1));
  Sums& sums = sums_[kind];
  if (sums.work > 0) took = std::min(took, kLargestSurprise * predict(kind, work));
  constexpr double kKept = 1 - 1.0 / kMemory;
  sums = {sums.work * kKept + work, sums.time * kKept + took};
}

}  // namespace giveway::sched
