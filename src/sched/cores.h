#pragma once

#include "base/clock.h"

namespace giveway::sched {

/// What the machine did over some time. Amounts are in cores, as means over that time.
struct Load {
  Millis time{};
  double cpus = 1;        ///< The logical CPUs that the affinity mask and the quota allow.
  double cores = 1;       ///< The same in physical cores.
  double spare_cpus = 1;  ///< The part of `cpus` that other programs left.
  double others = 0;      ///< The part of `cores` that they used.
  double own = 0;         ///< What this process used.
  double waited = 0;      ///< Its threads that were ready to run, and had no CPU.
};

/// Shares the CPU with other programs. docs/slowdown.md gives the reasons for each rule.
///
/// Serving uses as many threads as can run without waiting for a CPU. Background work has the cores that nobody else
/// wants, and the bound's share of the rest.
class Cores {
 public:
  /// If `dedicated`, background work never stands aside.
  Cores(int threads, bool dedicated) : most_(threads), dedicated_(dedicated), threads_(threads), free_(threads) {}

  void observe(const Load& load);
  /// Any slice, or any wait. `background` says whether background work ran in it.
  void pass(Millis time, bool background, double bound);
  /// For the last stages of a task that is being stopped, which someone waits for.
  void end_rest() { debt_ = {}; }

  int serving_threads() const { return threads_; }
  int background_threads(double bound) const;
  /// Whether every kind of work has all the threads.
  bool has_all() const { return threads_ == most_ && !stands_aside(); }
  /// Whether background work gets less than it would on a quiet machine.
  bool stands_aside() const;
  /// Whether it gets less than one core, and so rests between its windows.
  bool rests(double bound) const { return stands_aside() && allowance(bound) < 1; }
  /// How long it must still rest.
  Millis rest_left(double bound) const;
  /// The cores that other programs have lately wanted.
  double wanted() const { return wanted_; }

 private:
  void choose_threads(const Load& load);
  /// In cores.
  double allowance(double bound) const { return free_ + bound * taken_; }

  int most_;
  bool dedicated_;
  int threads_;
  Millis calm_{};  ///< How long all of the threads have worked since they last waited too much.

  double wanted_ = 0;
  int taken_ = 0;  ///< The whole cores that count as other programs'.
  int free_;       ///< The rest.
  Millis debt_{};  ///< Background work's time beyond its allowance.
};

}  // namespace giveway::sched
