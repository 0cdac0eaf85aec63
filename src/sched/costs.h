#pragma once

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

}  // namespace giveway::sched
