#include "sched/interference.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace giveway::sched {
namespace {

constexpr int kMostDisturbedInARow = 16;
/// Refilling the caches takes no longer than this. A larger difference between two steps is mostly the machine's.
constexpr Millis kLargestCold{5};
constexpr int kColdMemory = 128;
/// Until it is measured. It is what half of the cores keep of work that scales perfectly.
constexpr double kFirstKept = 0.5;
/// If the undisturbed steps around a run differ by more than this factor, the machine changed meanwhile.
constexpr double kSameSpeed = 1.25;
constexpr double kKeptOfEarlierRuns = 0.75;

}  // namespace

void Interference::interrupt() {
  after_window_ = false;
  last_.reset();
  undisturbed_.reset();
  disturbed_in_a_row_ = 0;
  run_ = {};
}

Interference::Kind Interference::next_kind(bool beside) const {
  if (beside) return Kind::kBeside;
  if (after_window_) return Kind::kCold;
  return last_ && last_->kind == Kind::kBeside ? Kind::kAfterBeside : Kind::kUndisturbed;
}

Millis Interference::step(Batch batch, Millis took, bool beside) {
  const Step step{next_kind(beside), took};
  if (std::exchange(batch_, batch) != batch) interrupt();
  learn_cold(step);
  last_ = step;
  after_window_ = false;
  if (step.kind == Kind::kUndisturbed) {
    const Millis correction = close_run(took);
    undisturbed_ = took;
    disturbed_in_a_row_ = 0;
    return correction;
  }

  ++disturbed_in_a_row_;
  Millis estimate{};
  if (step.kind == Kind::kCold) estimate = cold();
  if (beside && time_beside_ > Millis{}) estimate = took * (1 - kept());
  const Millis charge = beside ? std::max(estimate, took - undisturbed_.value_or(took)) : estimate;
  if (beside || run_.steps > 0) {
    ++run_.steps;
    run_.took += took;
    run_.beside += beside ? took : Millis{};
    run_.estimated += estimate;
    run_.charged += charge;
  }
  return charge;
}

void Interference::learn_cold(const Step& step) {
  if (!last_) return;
  const auto [cold, other] = step.kind == Kind::kCold ? std::pair(step, *last_) : std::pair(*last_, step);
  if (cold.kind != Kind::kCold || other.kind != Kind::kUndisturbed) return;
  const double error = std::clamp(cold.took - other.took, -kLargestCold, kLargestCold).count() - cold_mean_;
  cold_samples_ = std::min(cold_samples_ + 1, kColdMemory);
  const double weight = 1.0 / cold_samples_;
  cold_mean_ += weight * error;
  cold_variance_ = (1 - weight) * (cold_variance_ + weight * error * error);
}

Millis Interference::close_run(Millis undisturbed_after) {
  const Run run = std::exchange(run_, {});
  if (run.steps == 0 || !undisturbed_) return {};
  const auto [faster, slower] = std::minmax(*undisturbed_, undisturbed_after);
  // The estimate then stands. A first run has none, and keeps its charge.
  if (slower > kSameSpeed * faster) return time_beside_ > Millis{} ? run.estimated - run.charged : Millis{};
  const Millis lost = std::max(Millis{}, run.took - run.steps * (faster + slower) / 2);
  lost_beside_ = kKeptOfEarlierRuns * lost_beside_ + lost;
  time_beside_ = kKeptOfEarlierRuns * time_beside_ + run.beside;
  return lost - run.charged;
}

bool Interference::needs_undisturbed_step() const {
  const bool first_run = run_.steps > 0 && time_beside_ == Millis{};  // It has no estimate to go by.
  return first_run || disturbed_in_a_row_ >= kMostDisturbedInARow;
}

// Less its standard error: where steps are long, their noise would otherwise pass for a cost.
Millis Interference::cold() const {
  if (cold_samples_ < 2) return {};
  return Millis(std::max(0.0, cold_mean_ - std::sqrt(cold_variance_ / (cold_samples_ - 1))));
}

double Interference::kept() const {
  constexpr double kLeastKept = 0.1;
  return time_beside_ > Millis{} ? std::max(kLeastKept, 1 - lost_beside_ / time_beside_) : kFirstKept;
}

}  // namespace giveway::sched
