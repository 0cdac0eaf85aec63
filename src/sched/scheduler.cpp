#include "sched/scheduler.h"

#include <algorithm>
#include <utility>

namespace giveway::sched {
namespace {

bool has_unread(const Turn* turn) { return turn->state != State::kDecoding; }

}  // namespace

void Scheduler::add(Turn& turn) {
  turns_.push_back(&turn);
  newcomers_.push_back(&turn);
}

void Scheduler::remove(Turn& turn, Instant now) {
  std::erase(turns_, &turn);
  std::erase(newcomers_, &turn);
  Receipt& receipt = turn.receipt;
  receipt.total = now - turn.arrival;
  receipt.lost_to_training = std::clamp(receipt.lost_to_training, Millis{}, receipt.total);
  if (!turn.started) receipt.queued = receipt.total;
  if (recording_) record_.add_turn(receipt);
}

void Scheduler::begin_job(Pacing pacing) {
  pacer_.set(pacing);
  record_ = {};
}

Slice Scheduler::next(Instant now, bool background_ready, std::optional<Millis> step) {
  for (Turn* turn : std::exchange(newcomers_, {})) inherit_delay(*turn);
  if (std::ranges::none_of(turns_, has_unread)) reads_behind_ = {};

  background_ready_ = background_ready;
  Slice slice{.start = now, .foreground = order_.pick(turns_)};
  if (!background_ready) return slice;
  // A read needs every core, so the side lane runs only where there are just streams.
  const bool only_streams = slice.decode() && !slice.foreground->floor;
  const std::optional<Window> window =
      slice.foreground ? pacer_.grant(only_streams ? step : std::nullopt) : Window::kAlone;
  if (window) slice.background = {*window};
  if (window == Window::kAlone) slice.foreground.reset();
  return slice;
}

// The reads ahead of a new turn would have been further on without training, so their delay is its delay too.
void Scheduler::inherit_delay(Turn& turn) {
  Millis ahead{};
  for (const Turn* other : turns_) {
    if (has_unread(other) && outranks(*other, turn)) ahead += other->remaining;
  }
  const Millis delay = std::min(ahead, reads_behind_);
  turn.receipt.lost_to_training += delay;
  if (recording_) record_.add_turn_time({}, delay);
}

void Scheduler::report(const Slice& slice, const Outcome& outcome) {
  const Millis took = outcome.end - slice.start;
  Millis busy{};
  for (const Turn* turn : turns_) busy = std::max(busy, outcome.end - std::max(turn->arrival, slice.start));
  Pacer::Served cost = outcome.cost;
  cost.took = took;
  cost.load = slice.read() ? took : std::min(cost.load, took);

  Millis lost{};
  if (slice.foreground) {
    lost = slice.background ? pacer_.trained_beside(cost, outcome.progress, outcome.still_busy) : pacer_.served(cost);
    order_.report(turns_, *slice.foreground, took);
    note_serving(slice, *slice.foreground, outcome);
  } else if (slice.background) {
    lost = pacer_.trained_alone(took, busy, outcome.progress);
    order_.pass(took);
  } else {
    pacer_.idled(took);
  }
  charge(slice, outcome.end, lost);
  count(slice, took);
  using Work = Timeline::Work;
  if (slice.foreground)
    timeline_.add(slice.read() ? Work::kRead : Work::kDecode, slice.start, outcome.end, outcome.served);
  if (slice.background) timeline_.add(Work::kTrain, slice.start, outcome.end, {}, outcome.job);
  if (!recording_) return;
  const bool held_up_streams =
      !slice.foreground && busy == took && !turns_.empty() && std::ranges::none_of(turns_, has_unread);
  record_.add({.took = took,
               .window = slice.background.has_value(),
               .beside = slice.uses_side_lane(),
               .training_ready = background_ready_,
               .busy = busy,
               .tokens_decoded = slice.decode() ? static_cast<int>(outcome.served.size()) : 0,
               .streams = slice.decode() || held_up_streams});
}

void Scheduler::charge(const Slice& slice, Instant end, Millis lost) {
  for (Turn* turn : turns_) {
    const Millis spent = end - std::max(turn->arrival, slice.start);
    turn->receipt.lost_to_training += std::min(lost, spent);
    if (recording_) record_.add_turn_time(spent, std::min(lost, spent));
  }
  if (std::ranges::any_of(turns_, has_unread)) reads_behind_ = std::max(Millis{}, reads_behind_ + lost);
}

void Scheduler::note_serving(const Slice& slice, const Foreground& pick, const Outcome& outcome) {
  for (Turn* turn : turns_) {
    if (std::ranges::find(outcome.served, turn) != outcome.served.end()) continue;
    if (turn->arrival > slice.start) continue;

    const auto outranked = [&](const Turn* other) {
      return pick.read() ? outranks(*turn, *other) : turn->priority <= other->priority;
    };
    if (!turn->has_token && !pick.floor && std::ranges::all_of(outcome.served, outranked))
      ++turn->receipt.boundaries_missed;

    if (turn->state != State::kReading || !turn->started) continue;
    if (pick.read() && !pick.floor && !std::exchange(turn->giving_way, true)) {
      ++turn->receipt.gave_way;
      ++figures_.gave_way;
      timeline_.add({slice.start, turn->id, pick.read()->turn->id});
    }
    if (turn->giving_way) turn->receipt.gave_way_for += outcome.end - slice.start;
  }
  for (Turn* turn : outcome.served) {
    if (!std::exchange(turn->started, true)) turn->receipt.queued = slice.start - turn->arrival;
    if (!pick.floor) turn->giving_way = false;
  }
}

void Scheduler::count(const Slice& slice, Millis took) {
  if (!slice.foreground && !slice.background) return;
  if (slice.decode()) {
    figures_.decode += took;
    return;
  }
  if (slice.read()) {
    figures_.read += took;
  } else {
    figures_.train += took;
  }
  ++figures_.count;
  figures_.overruns += took > 2 * slice_ ? 1 : 0;
  figures_.longest = std::max(figures_.longest, took);
}

}  // namespace giveway::sched
