#pragma once

#include <algorithm>
#include <thread>

#include "engine/engine.h"

namespace giveway::jobs {

/// A job also works outside the engine: it tokenizes its file, and writes checkpoints. That takes a core from serving,
/// so while there are turns it keeps to the job's share of the time, by resting between small pieces.
class Courtesy {
 public:
  Courtesy(const engine::Engine& engine, sched::Pacing pacing) : engine_(engine), share_(pacing.fraction()) {}

  void operator()() {
    const Millis worked = now() - rested_;
    if (worked < kPiece) return;
    if (engine_.busy()) std::this_thread::sleep_for(std::min(worked * (1 - share_) / share_, kLongestRest));
    rested_ = now();
  }

 private:
  static constexpr Millis kPiece{2};
  static constexpr Millis kLongestRest{250};

  const engine::Engine& engine_;
  double share_;
  Instant rested_ = now();
};

}  // namespace giveway::jobs
