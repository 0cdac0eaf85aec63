#pragma once

#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <thread>

#include "engine/options.h"
#include "engine/slicer.h"

namespace giveway::engine {

/// Of stages that run uncut.
Millis predicted_time(const model::Stages& stages, const sched::StageRates& rates);

/// Stages that a job has handed over, and how far they are.
class TrainingWork {
 public:
  /// Progress is weighed by `rates` as they are now, so that it moves evenly and adds up.
  TrainingWork(model::Stages& stages, double tokens, const sched::StageRates& rates);

  /// Runs a slice, and returns the time that the same work takes alone. An error is kept for the job.
  Millis run(Slicer& slicer, Millis budget, Slicer::Cut cut);

  bool over() const { return error_ || stages_.done(); }
  std::exception_ptr error() const { return error_; }
  double tokens_in(Millis progress) const { return tokens_ * (progress / whole_); }

 private:
  model::Stages& stages_;
  double tokens_;
  sched::StageRates rates_;
  Millis whole_{};
  std::exception_ptr error_;
};

/// Splits the cores for one decode step: the step takes some, and a second thread trains on the rest.
class SideLane {
 public:
  explicit SideLane(const Options& options);
  ~SideLane();

  /// Calls `step` with the serving cores' lane while `work` runs for about as long. Returns training's progress.
  Millis run(TrainingWork& work, Millis predicted_step, const std::function<void(device::Lane&)>& step);
  void rest();

 private:
  void loop();

  device::Lane narrow_;
  Slicer slicer_;
  double stretch_ = 1.3;  ///< A step here, over an undisturbed one.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::packaged_task<Millis()> task_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace giveway::engine
