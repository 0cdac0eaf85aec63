// The part of Engine that runs on its own thread.
#include <spdlog/spdlog.h>

#include <utility>

#include "engine/engine.h"

namespace giveway::engine {
namespace {

constexpr const char* kOutOfMemory = "The server has too little memory for this request.";
/// How often the machine's load is measured. Linux gives idle time in hundredths of a second.
constexpr Millis kMeasureEvery{100};
constexpr Millis kMeasureIdleEvery{500};

/// A slice that fails takes only its own turns with it.
template <typename Work>
void fail_served_on_error(sched::Outcome& outcome, const Work& work) {
  try {
    work();
  } catch (const PoolDamaged&) {
    throw;
  } catch (const std::exception& error) {
    if (outcome.served.empty()) throw;  // No turn is to blame, and the same slice would be chosen again.
    const char* message = dynamic_cast<const std::bad_alloc*>(&error) ? kOutOfMemory : error.what();
    for (sched::Turn* turn : outcome.served) turn_of(turn).fail(message);
  }
}

}  // namespace

void Engine::loop() {
  for (bool open = true; open;) {
    try {
      open = run_slice();
    } catch (const std::exception&) {
      recover();
    }
  }
}

bool Engine::run_slice() {
  std::unique_lock lock(mutex_);
  publish();
  TaskState* const task = background_.next();
  if (task && task->interrupted) scheduler_.cores().end_rest();
  const sched::Slice slice = scheduler_.next(boundary_, task != nullptr, side_.has_value());
  if (TaskState* job = background_.job())
    job->waiting_for_serving = job->is_ready() && slice.foreground && !slice.background;

  sched::Outcome outcome;
  if (slice.foreground || slice.background) {
    lock.unlock();
    execute(slice, task, outcome);
    lock.lock();
  } else {
    const Millis longest = slice.rest ? std::min(*slice.rest, kMeasureEvery) : kMeasureIdleEvery;
    inbox_changed_.wait_for(lock, longest, [this] { return woken_; });
  }

  outcome.end = boundary_ = now();
  if (slice.background) {
    outcome.job = task->job;
    task->tokens += task->stages->tokens_in(outcome.progress);
  }
  take_arrivals();
  scheduler_.report(slice, outcome);
  const TaskState* job = background_.job();
  scheduler_.set_recording(job && !job->paused);
  // A task that wakes must find the rates that its stages have taught.
  if (slice.background) bases_[task->base].rates = bases_[task->base].base.runtime().costs.stages;
  if (background_.settle()) stages_settled_.notify_all();
  const std::vector<sched::TurnId> stops = std::exchange(stops_, {});
  const bool closing = closing_;
  woken_ = false;
  lock.unlock();

  settle(stops, closing);
  watch_load();
  return !closing;
}

void Engine::watch_load() {
  if (!meter_) meter_.emplace();  // On this thread, so that it is among those watched.
  if (boundary_ - meter_->since() < kMeasureEvery) return;
  const sched::Load load = meter_->measure();
  const std::scoped_lock lock(mutex_);
  scheduler_.cores().observe(load);
}

void Engine::execute(const sched::Slice& slice, TaskState* task, sched::Outcome& outcome) {
  // The threads of the lane that ran last would spin on the cores that the other one needs.
  const bool beside = slice.uses_side_lane();
  if (side_ && std::exchange(side_ran_last_, beside) != beside) {
    if (beside) {
      slicer_.lane().rest();
    } else {
      side_->rest();
    }
  }

  slicer_.lane().set_threads(slice.threads);
  if (const sched::Read* read = slice.read()) {
    Serving& serving = bases_[read->turn->base].serving;
    fail_served_on_error(outcome, [&] { serving.read(turn_of(read->turn), outcome); });
  } else if (const sched::Decode* decode = slice.decode()) {
    Serving& serving = bases_[decode->base].serving;
    const auto step = [&](device::Lane& lane) {
      fail_served_on_error(outcome, [&] { serving.decode(lane, outcome); });
    };
    if (beside && side_ && slice.background) {
      sched::StageRates& rates = bases_[task->base].base.runtime().costs.side_lane_stages;
      outcome.progress = side_->run(*task->stages, rates, slice.background->step, step);
    } else {
      step(slicer_.lane());
    }
  } else {
    sched::StageRates& rates = bases_[task->base].base.runtime().costs.stages;
    outcome.progress = task->stages->run(slicer_, rates, options_.slice, Slicer::Cut::kEven);
  }
}

void Engine::take_arrivals() {
  while (!arrivals_.empty()) {
    ActiveTurn& turn = arrivals_.front();
    bases_[turn.base].serving.add_first(arrivals_);
    scheduler_.add(turn);
  }
}

void Engine::settle(const std::vector<sched::TurnId>& stops, bool closing) {
  for (BaseState& state : bases_) {
    for (const sched::TurnId id : stops) state.serving.stop(id);
    if (closing) state.serving.fail_all("The server is shutting down.");
    state.serving.collect(finished_);
  }
  const bool any_ended = !finished_.empty();
  if (any_ended) end_finished();
  for (BaseState& state : bases_) {
    state.serving.prepare();
    if (any_ended && state.serving.empty()) state.serving.audit();
  }
}

// A client that has its last event must find the turn gone from the status, so that is published first.
void Engine::end_finished() {
  {
    const std::scoped_lock lock(mutex_);
    for (ActiveTurn& turn : finished_) {
      if (std::exchange(turn.counted, true)) continue;
      --bases_[turn.base].open_turns;
      scheduler_.remove(turn, boundary_);
      bases_[turn.base].serving.count(turn, turn.ending(boundary_));
    }
    publish();
  }
  for (; !finished_.empty(); finished_.pop_front()) finished_.front().send_end(boundary_);
}

void Engine::publish() {
  for (BaseState& state : bases_) {
    state.serving.fill(state.status);
    state.rates = state.base.runtime().costs.stages;
  }
}

// Only a failed allocation leads here. The books of pages may be half written, so the turns in progress fail and the
// prompt cache is emptied. Background tasks go on.
void Engine::recover() {
  constexpr Millis kTimeForMemory{10};
  for (;; std::this_thread::sleep_for(kTimeForMemory)) {
    try {
      for (BaseState& state : bases_) {
        state.serving.fail_all(kOutOfMemory);
        state.serving.reset(finished_);
      }
      end_finished();
      wake([] {});
      return spdlog::error("The engine ran out of memory. Its turns have failed, and the prompt cache is empty.");
    } catch (const std::exception&) {
      continue;  // Ending a turn takes a little memory too.
    }
  }
}

}  // namespace giveway::engine
