#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "engine/background.h"
#include "engine/options.h"

namespace giveway::engine {

/// Splits the cores for one decode step: the step takes some, and a second thread runs background work on the rest.
class SideLane {
 public:
  explicit SideLane(const Options& options);
  ~SideLane();

  /// Calls `step` with the serving cores' lane while `work` runs for about as long. Returns that work's progress.
  Millis run(BackgroundStages& work, sched::StageRates& rates, Millis undisturbed_step,
             const std::function<void(device::Lane&)>& step);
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
