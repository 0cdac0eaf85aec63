#include "sched/admission.h"

#include <algorithm>

namespace giveway::sched {
namespace {

constexpr int kMostTimesPassed = 4;

bool holds_kept_place(const Turn* turn) { return !turn->waiting() && turn->in_kept_place; }

}  // namespace

int Admission::ordinary_pages(Turns turns, int available_pages) const {
  return available_pages - (std::ranges::any_of(turns, holds_kept_place) ? 0 : kept_pages_);
}

Turn* Admission::admit(Turns turns, int available_pages) {
  Turn* best = nullptr;
  Turn* oldest = nullptr;
  Turn* best_short = nullptr;
  int ordinary = 0;
  for (Turn* turn : turns) {
    if (!turn->waiting()) {
      ordinary += turn->in_kept_place ? 0 : 1;
      continue;
    }
    if (!best || outranks(*turn, *best)) best = turn;
    if (!oldest || turn->id < oldest->id) oldest = turn;
    const bool fits_kept_place =
        turn->is_short && turn->state == State::kQueued && turn->pages_wanted <= available_pages;
    if (fits_kept_place && (!best_short || outranks(*turn, *best_short))) best_short = turn;
  }
  if (!best) return nullptr;

  Turn* next = times_oldest_passed_ >= kMostTimesPassed ? oldest : best;
  if (ordinary < places_ && next->pages_wanted <= ordinary_pages(turns, available_pages)) {
    times_oldest_passed_ = next == oldest ? 0 : times_oldest_passed_ + 1;
    next->in_kept_place = false;
    return next;
  }
  if (!best_short || std::ranges::any_of(turns, holds_kept_place)) return nullptr;
  best_short->in_kept_place = true;
  return best_short;
}

Turn* Admission::victim(Turns turns, const Turn& needy, int available_pages) const {
  if (ordinary_pages(turns, available_pages) > 0) return nullptr;
  Turn* last = nullptr;
  for (Turn* turn : turns) {
    if (turn->waiting() || (turn->in_kept_place && turn != &needy)) continue;
    if (!last || std::tie(turn->priority, turn->id) > std::tie(last->priority, last->id)) last = turn;
  }
  return last;
}

}  // namespace giveway::sched
