#include "engine/training.h"

#include <utility>

namespace giveway::engine {

Millis predicted_time(const model::Stages& stages, const sched::StageRates& rates) {
  Millis time{};
  for (const model::Stage& stage : stages.all())
    time += rates.predict(stage.key(), stage.overhead + stage.work(0, stage.units));
  return time;
}

TrainingWork::TrainingWork(model::Stages& stages, double tokens, const sched::StageRates& rates)
    : stages_(stages), tokens_(tokens), rates_(rates), whole_(predicted_time(stages, rates)) {}

Millis TrainingWork::run(Slicer& slicer, Millis budget, Slicer::Cut cut) {
  Millis progress{};
  try {
    slicer.run(stages_, budget, cut, [&](const model::Stage& stage, int first, int count) {
      const auto up_to = [&](int end) { return end > 0 ? stage.overhead * end / stage.units + stage.work(0, end) : 0; };
      progress += rates_.predict(stage.key(), up_to(first + count) - up_to(first));
    });
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  return progress;
}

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

Millis SideLane::run(TrainingWork& work, Millis predicted_step, const std::function<void(device::Lane&)>& step) {
  const Instant start = now();
  std::future<Millis> progress;
  {
    const std::scoped_lock lock(mutex_);
    task_ = std::packaged_task<Millis()>([this, &work, end = start + stretch_ * predicted_step] {
      return work.run(slicer_, std::max(end - now(), Millis{}), Slicer::Cut::kFull);
    });
    progress = task_.get_future();
  }
  wake_.notify_one();
  step(narrow_);
  stretch_ += (std::min((now() - start) / predicted_step, 2 * stretch_) - stretch_) / 16;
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
