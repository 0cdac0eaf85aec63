#include "engine/side_lane.h"

#include <utility>

namespace giveway::engine {

SideLane::SideLane(const Options& options)
    : narrow_(options.threads - options.side_threads), slicer_(options.side_threads), thread_(&SideLane::loop, this) {}

SideLane::~SideLane() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Millis SideLane::run(BackgroundStages& work, sched::StageRates& rates, Millis undisturbed_step,
                     const std::function<void(device::Lane&)>& step) {
  const Instant start = now();
  std::future<Millis> progress;
  {
    const std::scoped_lock lock(mutex_);
    task_ = std::packaged_task<Millis()>([this, &work, &rates, end = start + stretch_ * undisturbed_step] {
      return work.run(slicer_, rates, std::max(end - now(), Millis{}), Slicer::Cut::kFull);
    });
    progress = task_.get_future();
  }
  wake_.notify_one();
  try {
    step(narrow_);
  } catch (...) {
    progress.wait();  // The other thread still uses `work`.
    throw;
  }
  stretch_ += (std::min((now() - start) / undisturbed_step, 2 * stretch_) - stretch_) / 16;
  return progress.get();
}

void SideLane::rest() {
  narrow_.rest();
  slicer_.lane().rest();
}

void SideLane::loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return closing_ || task_.valid(); });
    if (closing_) return;
    std::exchange(task_, {})();
  }
}

}  // namespace giveway::engine
