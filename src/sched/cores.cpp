#include "sched/cores.h"

#include <algorithm>
#include <cmath>

namespace giveway::sched {
namespace {

/// Less of a core than this is a client, a page or the error of the counters.
constexpr double kLightUse = 0.3;
/// A light program gets a core as soon as it wakes, and does not wait as our thread does. So it seems to want twice its
/// use.
constexpr double kLightDemand = 0.5;
constexpr Millis kDemandMemory{250};
/// With less work than this, waits say nothing.
constexpr Millis kEnoughWork{10};
/// A program of low priority fills idle cores and would give them up, so more threads are tried this often.
constexpr Millis kTryMoreAfter{4000};
/// A longer window met a stopped process.
constexpr Millis kLongestCharge{200};
/// A rest ends a little late, and the next is shorter for it.
constexpr Millis kLargestCredit{1};

bool has_worked(const Load& load) { return (load.own + load.waited) * load.time >= kEnoughWork; }

/// What other programs would use if our threads were not in their way. They wait about as long as our threads do: in
/// all, if the same threads stay on a core together, or each, if threads move between cores.
double demand_of(const Load& load) {
  if (!has_worked(load)) return load.others;
  const double waits = std::max(load.waited, load.others * load.waited / std::max(load.own, load.waited));
  return load.others + std::min(waits, load.others);
}

}  // namespace

void Cores::observe(const Load& load) {
  choose_threads(load);
  wanted_ += (demand_of(load) - wanted_) * (1 - std::exp(-load.time / kDemandMemory));
  const int cores = std::max(1, static_cast<int>(load.cores));
  taken_ = std::clamp(static_cast<int>(std::ceil(wanted_ - kLightDemand)), 0, cores);
  free_ = cores - taken_;
}

void Cores::choose_threads(const Load& load) {
  const bool worked = has_worked(load);
  // Of the threads, how many wait at a time. One that waits with a chunk holds up all, so a small share is too much.
  const double waiting = worked ? threads_ * load.waited / (load.own + load.waited) : 0;
  if (waiting > 0.5 / threads_ && load.cpus - load.spare_cpus > kLightUse) {
    threads_ -= std::max(1, static_cast<int>(std::lround(waiting)));
    calm_ = {};
  } else {
    const bool used_all = load.own + load.waited > threads_ - 0.5;
    if (used_all) calm_ += load.time;
    if (used_all && calm_ >= kTryMoreAfter) ++threads_;
    threads_ = std::max(threads_, static_cast<int>(load.spare_cpus + kLightUse));
  }
  threads_ = std::max(1, std::min({threads_, most_, static_cast<int>(load.cpus)}));
}

void Cores::pass(Millis time, bool background, double bound) {
  if (!rests(bound)) {
    debt_ = {};
    return;
  }
  if (background) time = std::min(time, kLongestCharge);
  debt_ = std::max(-kLargestCredit, debt_ + ((background ? 1 : 0) - allowance(bound)) * time);
}

int Cores::background_threads(double bound) const {
  return stands_aside() ? std::clamp(static_cast<int>(allowance(bound)), 1, threads_) : threads_;
}

bool Cores::stands_aside() const { return !dedicated_ && taken_ > 0 && free_ < most_; }

Millis Cores::rest_left(double bound) const {
  return rests(bound) ? std::max(Millis{}, debt_) / allowance(bound) : Millis{};
}

}  // namespace giveway::sched
