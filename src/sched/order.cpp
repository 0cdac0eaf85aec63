#include "sched/order.h"

#include <algorithm>

namespace giveway::sched {
namespace {

constexpr double kStreamsShare = 1.0 / 3;
constexpr double kOldestShare = 1.0 / 5;
/// A floor is overdue when it has not been paid for this long.
constexpr Millis kHorizon{1000};
constexpr double kUsualGapSteps = 4;
constexpr double kLeastGapSteps = 3;

struct Field {
  Turn* best_read = nullptr;
  Turn* oldest_read = nullptr;
  std::optional<int> streams_priority;

  explicit Field(Order::Turns turns) {
    for (Turn* turn : turns) {
      if (turn->state == State::kDecoding)
        streams_priority = std::min(streams_priority.value_or(turn->priority), turn->priority);
      if (turn->state != State::kReading) continue;
      if (!best_read || outranks(*turn, *best_read)) best_read = turn;
      if (!oldest_read || turn->id < oldest_read->id) oldest_read = turn;
    }
  }
};

/// What a class is owed after a slice. Time that it had anyway is not saved up against it.
Millis owed_after(Millis owed, double share, Millis took, bool served, bool as_floor) {
  owed += share * took - (served ? took : Millis{});
  return std::clamp(owed, served && !as_floor ? Millis{} : -share * kHorizon, 2 * share * kHorizon);
}

}  // namespace

std::optional<Pick> Order::pick(Turns turns) const {
  const Field field(turns);
  if (!field.best_read) return field.streams_priority ? std::optional(Pick{}) : std::nullopt;

  const bool streams_lead = field.streams_priority && *field.streams_priority < field.best_read->priority;
  Turn* const leader = streams_lead ? nullptr : field.best_read;
  // Only a floor that is overdue interrupts a short request.
  const Millis patience = leader && leader->is_short ? kHorizon : Millis{};
  if (field.streams_priority) {
    const Millis max_gap = max_gap_ ? std::max(*max_gap_, kLeastGapSteps * step_) : kUsualGapSteps * step_;
    if (owed_to_streams_ > kStreamsShare * patience || gap_ + step_ >= max_gap) return Pick{nullptr, !streams_lead};
  }
  if (field.oldest_read != leader && owed_to_oldest_ > kOldestShare * patience) return Pick{field.oldest_read, true};
  return Pick{leader, false};
}

void Order::report(Turns turns, const Pick& pick, Millis took) {
  const Field field(turns);
  owed_to_streams_ =
      field.streams_priority ? owed_after(owed_to_streams_, kStreamsShare, took, !pick.reader, pick.floor) : Millis{};
  owed_to_oldest_ = field.oldest_read
                        ? owed_after(owed_to_oldest_, kOldestShare, took, pick.reader == field.oldest_read, pick.floor)
                        : Millis{};
  gap_ = field.streams_priority && pick.reader ? gap_ + took : Millis{};
  if (!pick.reader) step_ = step_ > Millis{} ? step_ + (std::min(took, 2 * step_) - step_) / 8 : took;
}

}  // namespace giveway::sched
