#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/clock.h"

namespace giveway::sched {

/// The time of an operation in each kind of stage, learned from the pieces that ran on this machine.
class StageRates {
 public:
  Millis predict(int kind, double work) const;
  void learn(int kind, double work, Millis took);

 private:
  struct Sums {
    double work = 0;
    Millis time{};
  };
  std::vector<Sums> sums_;
};

/// A prompt token costs a fixed time, and more for each key that it attends to.
struct ReadCost {
  Millis per_token{};
  Millis per_key{};

  /// Of the tokens at positions `from` to `to`.
  Millis of(double from, double to) const { return (to - from) * (per_token + per_key * (from + to + 1) / 2); }
};

/// The time of an undisturbed decode step for each number of streams, apart from their attention.
class DecodeCosts {
 public:
  /// Nothing until a step of that many streams has been learned.
  std::optional<Millis> predict(int streams, Millis attention) const;
  void learn(int streams, Millis attention, Millis took);

 private:
  struct Mean {
    Millis value{};
    int samples = 0;
  };
  std::map<int, Mean> means_;
};

}  // namespace giveway::sched
