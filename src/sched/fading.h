#pragma once

#include <cmath>
#include <optional>

#include "base/clock.h"

namespace giveway::sched {

/// A ratio of sums whose samples are forgotten with a time constant.
class FadingRate {
 public:
  explicit FadingRate(Millis time_constant) : time_constant_(time_constant) {}

  void pass(Millis time) {
    const double kept = std::exp(-time / time_constant_);
    amount_ *= kept;
    time_ *= kept;
  }
  void add(double amount, Millis time) {
    amount_ += amount;
    time_ += time;
  }

  /// For each millisecond.
  std::optional<double> rate() const {
    return time_.count() > 1e-9 ? std::optional(amount_ / time_.count()) : std::nullopt;
  }
  /// How much of the samples is left.
  Millis weight() const { return time_; }

 private:
  Millis time_constant_;
  double amount_ = 0;
  Millis time_{};
};

}  // namespace giveway::sched
