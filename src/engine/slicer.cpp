#include "engine/slicer.h"

namespace giveway::engine {
namespace {

/// How many of the stage's units, from `first` on, are predicted to fit in `time`.
int units_within(const model::Stage& stage, int first, Millis time, const sched::StageRates& rates) {
  int fits = 0;
  for (int too_many = stage.units - first + 1; too_many - fits > 1;) {
    const int count = (fits + too_many) / 2;
    if (rates.predict(stage.key(), stage.overhead + stage.work(first, count)) <= time) {
      fits = count;
    } else {
      too_many = count;
    }
  }
  return fits;
}

}  // namespace

void Slicer::run(model::Stages& stages, sched::StageRates& rates, Millis budget, Cut cut,
                 const std::function<void(const model::Stage&, int, int)>& after) {
  const Instant deadline = now() + budget;
  for (bool begun = false; !stages.done(); begun = true) {
    const Instant start = now();
    const model::Stage& stage = stages.current();
    const int first = stages.cursor();
    const int left = stage.units - first;
    int count = units_within(stage, first, deadline - start, rates);
    if (count < left) {
      if (begun && (count < stage.grain || (cut == Cut::kEven && deadline - start < budget * 0.6))) return;
      count = std::max(count, budget > Millis{} ? std::min(stage.grain, left) : 1);
      if (cut == Cut::kEven) count = kernels::divide_up(left, kernels::divide_up(left, count));
    }
    stages.advance(lane_, count);
    after(stage, first, count);
    rates.learn(stage.key(), stage.overhead + stage.work(first, count), now() - start);
  }
}

}  // namespace giveway::engine
