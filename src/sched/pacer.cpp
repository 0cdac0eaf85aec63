#include "sched/pacer.h"

#include <algorithm>
#include <cmath>

namespace giveway::sched {
namespace {

constexpr Millis kWindowCeiling{100};
constexpr Millis kIdleRelease{250};
/// Each kind of window is tried again when less than this is left of its samples.
constexpr Millis kEnoughSamples{150};
/// A queue's mean delay grows as 1 / (1 - load), and its tail much faster. This keeps the p95 within the bound.
constexpr double kQueueingPower = 6;
/// Load is remembered for at least this many turns' time.
constexpr double kTurnsRemembered = 10;
/// A busy program that starts makes a step about this much longer, and a step beside the side lane cannot be cut short.
constexpr double kLargestStepSurprise = 3;
/// Training waits for turns to save up for the side lane, if that takes no more than this share of their age.
constexpr double kWorthWaiting = 1.0 / 16;

/// A slice that took over a second, and over eight times its usual length, met a stopped process or a jump of the
/// clock. It counts for those eight.
Millis believable(Millis took, Millis usual) {
  constexpr Millis kStall{1000};
  return took > kStall ? std::min(took, 8 * std::max(usual, Millis{1})) : took;
}

}  // namespace

void Pacer::set(Pacing pacing) {
  pacing_ = pacing;
  budget_ = {};  // It was earned under the old bound.
}

double Pacer::bound() const {
  const double bound = pacing_.fraction();
  if (is_share()) return bound;
  const double room =
      reading_ ? std::pow(1 - reads_.rate().value_or(0), kQueueingPower) : 1 - streams_.rate().value_or(0);
  return std::max({bound * room, bound - idle_.rate().value_or(0), bound / 100});
}

Pacer::Offer Pacer::alone() const {
  return {{Window::kAlone}, usual_window_, usual_window_ + (is_share() ? Millis{} : interference_.cold())};
}

std::optional<Pacer::Offer> Pacer::beside(std::optional<Batch> step) const {
  const std::optional<Millis> undisturbed = step ? interference_.undisturbed(*step) : std::nullopt;
  if (!undisturbed || is_share() || speed_alone_.weight() < kEnoughSamples) return std::nullopt;
  const Millis length = *undisturbed / interference_.kept();
  const Offer offer{{Window::kBeside, *undisturbed}, length, length - *undisturbed};
  // Training's rate if all windows were of one kind.
  const auto rate = [&](const Offer& each, const FadingRate& speed) {
    return speed.rate().value_or(0) * (each.cost > bound() * each.length ? bound() * each.length / each.cost : 1);
  };
  const bool wanted =
      speed_beside_.weight() < kEnoughSamples || rate(offer, speed_beside_) > rate(alone(), speed_alone_);
  return wanted ? std::optional(offer) : std::nullopt;
}

Millis Pacer::savings_needed(const Offer& offer) const {
  const Millis beyond = offer.cost - pacing_.fraction() * offer.length;
  if (offer.background.window == Window::kAlone) return beyond - offer.length;
  return std::max(beyond, kLargestStepSurprise * beyond) - slice_;
}

bool Pacer::fits_every_turn(const Offer& offer, std::span<Turn* const> turns, Instant now) const {
  const Millis needed = savings_needed(offer);
  return is_share() || std::ranges::all_of(turns, [&](const Turn* turn) {
           return pacing_.fraction() * (now - turn->arrival) - turn->receipt.lost_to_training >= needed;
         });
}

std::optional<Background> Pacer::grant(std::span<Turn* const> turns, Instant now, std::optional<Batch> step) const {
  if (!is_share() && interference_.needs_undisturbed_step()) return std::nullopt;
  if (const std::optional<Offer> offer = beside(step)) {
    if (fits_every_turn(*offer, turns, now))
      return budget_ >= price(*offer) ? std::optional(offer->background) : std::nullopt;
    const Millis time_to_save = savings_needed(*offer) / pacing_.fraction();
    const auto will_last = [&](const Turn* turn) { return time_to_save <= kWorthWaiting * (now - turn->arrival); };
    if (std::ranges::all_of(turns, will_last)) return std::nullopt;
  }
  const Offer offer = alone();
  const bool below_ceiling = window_run_ + slice_ <= std::max({kWindowCeiling, slice_, last_step_});
  if (!below_ceiling || budget_ < price(offer) || !fits_every_turn(offer, turns, now)) return std::nullopt;
  return offer.background;
}

void Pacer::read(Millis took, Millis load) {
  pass(took, {.reads = load});
  interference_.interrupt();
  settle(took, {}, std::nullopt);
}

Millis Pacer::decoded(Batch batch, Millis took, Millis load, std::optional<Millis> beside) {
  pass(took, {.streams = load});
  if (beside) {
    took = believable(took, interference_.undisturbed(batch).value_or(last_step_));
    speed_beside_.add(beside->count(), took);
  }
  last_step_ = last_step_ > Millis{} ? std::min(took, 2 * last_step_) : took;
  const Millis lost = interference_.step(batch, took, beside.has_value());
  settle(took, is_share() ? Millis{} : lost, batch);
  return lost;
}

// The budget holds one window, and what two steps earn: one may have had to run undisturbed.
void Pacer::settle(Millis took, Millis lost, std::optional<Batch> step) {
  const Millis window = std::max(price(alone()), price(beside(step).value_or(alone())));
  budget_ = std::min(budget_ + bound() * took - lost, window + 2 * bound() * std::max(last_step_, usual_window_));
  idle_run_ = window_run_ = {};
}

Millis Pacer::trained_alone(Millis took, Millis waited, Millis progress) {
  const Millis believed = believable(took, std::max(usual_window_, slice_));
  usual_window_ += (std::min(believed, 2 * usual_window_ + Millis{1}) - usual_window_) / 8;
  if (waited < took) idled(took - waited);
  pass(waited, {});
  speed_alone_.add(progress.count(), believed);
  interference_.window();
  waited = std::min(waited, believed);
  budget_ -= (1 - bound()) * waited;
  window_run_ += waited;
  return waited;
}

void Pacer::idled(Millis time) {
  pass(time, {.idle = time});
  interference_.interrupt();
  idle_run_ += time;
  if (idle_run_ >= kIdleRelease) budget_ = std::max(budget_, Millis{});
}

void Pacer::turn_ended(Millis took) { usual_turn_ += (took - usual_turn_) / 4; }

void Pacer::pass(Millis time, const Use& use) {
  speed_alone_.pass(time);
  speed_beside_.pass(time);
  const double pace = kLoadMemory / std::max(kLoadMemory, kTurnsRemembered * usual_turn_);
  // One long stretch counts for no more than the many short ones that would fill it.
  const double counted = pace * time > kLoadMemory ? kLoadMemory / time : pace;
  for (const auto& [rate, part] : {std::pair(&reads_, use.reads), {&streams_, use.streams}, {&idle_, use.idle}}) {
    rate->pass(pace * time);
    rate->add(counted * part.count(), counted * time);
  }
}

}  // namespace giveway::sched
