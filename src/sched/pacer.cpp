#include "sched/pacer.h"

#include <algorithm>

namespace giveway::sched {
namespace {

constexpr Millis kWindowCeiling{100};
constexpr Millis kIdleRelease{250};
constexpr Millis kProbeEvery{30'000};
constexpr Millis kProbe{500};
/// Each kind of window is tried again when less than this is left of its samples.
constexpr Millis kEnoughSamples{150};
/// A slice this many times its usual length met a stopped process or a jump of the clock.
constexpr double kLargestSliceSurprise = 8;

}  // namespace

Millis yield_after(Millis d, double r0, double r_w, double bound) {
  return std::max(Millis{}, d * (r0 * (1 - bound) - r_w) / (r0 * bound));
}

void Pacer::set(Pacing pacing) {
  pacing_ = pacing;
  budget_ = {};  // It was reckoned at the old price.
}

double Pacer::bound() const {
  const double bound = pacing_.fraction();
  if (pacing_.kind == Pacing::Kind::kShare) return bound;
  return std::max({bound * (1 - load_.rate().value_or(0)), bound - idle_.rate().value_or(0), bound / 100});
}

/// r_w / r0 beside a decode step. It is 0 until both are known.
double Pacer::slowed_rate() const {
  const std::optional<double> r0 = r0_.rate();
  return r0 && *r0 > 0 ? r_w_.rate().value_or(0) / *r0 : 0;
}

Millis Pacer::yield(Millis d, Window window) const {
  return yield_after(d, 1, window == Window::kBeside ? slowed_rate() : 0, bound());
}

Window Pacer::choose(std::optional<Millis> step) const {
  if (!step || pacing_.kind == Pacing::Kind::kShare || speed_alone_.weight() < kEnoughSamples) return Window::kAlone;
  if (speed_beside_.weight() < kEnoughSamples) return Window::kBeside;
  // What one such window takes from a turn beyond the bound must stay within a slice.
  if (*step * (1 - slowed_rate() - bound()) > slice_ * slowed_rate()) return Window::kAlone;
  const auto gain = [&](Window window, const FadingRate& speed) {
    return speed.rate().value_or(0) / (1 + yield(Millis{1}, window).count());
  };
  return gain(Window::kBeside, speed_beside_) > gain(Window::kAlone, speed_alone_) ? Window::kBeside : Window::kAlone;
}

std::optional<Window> Pacer::grant(std::optional<Millis> step) const {
  if (probe_owed_ > Millis{} || window_run_ + slice_ > std::max(kWindowCeiling, slice_)) return std::nullopt;
  const Window window = choose(step);
  return budget_ >= price(window, step) ? std::optional(window) : std::nullopt;
}

Millis Pacer::price(Window window, std::optional<Millis> step) const {
  if (window == Window::kAlone || !step) return yield(slice_, Window::kAlone);
  return yield(*step / std::max(slowed_rate(), 0.5), window);
}

Millis Pacer::served(const Served& slice) {
  pass(slice.took, slice.load, {});
  Millis excess{};
  if (slice.predicted && undisturbed()) {
    const Millis took = believable(slice.took, *slice.predicted);
    r0_.add(slice.predicted->count(), took);
    sampled_since_probe_ += took;
  } else if (slice.predicted) {
    excess = std::clamp(slice.took - *slice.predicted / r0_.rate().value_or(1), -last_window_, last_window_);
  }
  const Millis cap = std::max(price(Window::kAlone, {}), price(choose(slice.predicted), slice.predicted));
  budget_ = std::min(budget_, cap) + std::min(slice.took, kWindowCeiling + slice.predicted.value_or(Millis{})) -
            excess / bound();
  probe_owed_ = std::max(Millis{}, probe_owed_ - slice.took);
  idle_run_ = window_run_ = last_window_ = {};
  return excess;
}

Millis Pacer::trained_alone(Millis took, Millis waited, Millis progress) {
  const Millis believed = believable(took, std::max(usual_window_, slice_));
  usual_window_ += (believed - usual_window_) / 8;
  idled(took - waited);
  pass(waited, {}, {});
  speed_alone_.add(progress.count(), believed);
  waited = std::min(waited, believed);
  if (waited > Millis{}) {
    budget_ -= yield(waited, Window::kAlone);
    window_run_ += waited;
    last_window_ = believed;
  }
  return waited;
}

Millis Pacer::trained_beside(const Served& step, Millis progress, bool still_busy) {
  const Millis predicted = step.predicted.value_or(Millis{});
  const Millis took = believable(step.took, predicted);
  pass(step.took, step.load, {});
  budget_ -= yield(took, Window::kBeside);
  if (still_busy) r_w_.add(predicted.count(), took);
  speed_beside_.add(progress.count(), took);
  idle_run_ = window_run_ = {};
  last_window_ = took;
  return took - predicted / r0_.rate().value_or(1);
}

void Pacer::idled(Millis time) {
  pass(time, {}, time);
  idle_run_ += time;
  if (idle_run_ >= kIdleRelease) budget_ = std::max(budget_, Millis{});
}

Millis Pacer::believable(Millis took, Millis usual) {
  return std::min(took, kLargestSliceSurprise * std::max(usual, Millis{1}));
}

void Pacer::pass(Millis time, Millis load, Millis idle) {
  for (FadingRate* rate : {&r0_, &r_w_, &speed_alone_, &speed_beside_, &load_, &idle_}) rate->pass(time);
  // One long stretch counts for no more than the many short ones that would fill it.
  const double counted = time > kLoadMemory ? kLoadMemory / time : 1;
  load_.add(counted * load.count(), counted * time);
  idle_.add(counted * idle.count(), counted * time);

  since_probe_ += time;
  if (sampled_since_probe_ < kProbe && since_probe_ >= kProbeEvery) probe_owed_ = kProbe;
  if (sampled_since_probe_ >= kProbe || since_probe_ >= kProbeEvery) since_probe_ = sampled_since_probe_ = {};
}

}  // namespace giveway::sched
