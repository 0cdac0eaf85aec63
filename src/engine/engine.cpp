#include "engine/engine.h"

#include <utility>

#include "base/error.h"

namespace giveway::engine {

Engine::Engine(const std::vector<catalog::Base*>& bases, const Options& options)
    : options_(options),
      slicer_(options.threads),
      scheduler_(options.slice, options.max_gap, sched::Cores(options.threads, options.dedicated)) {
  for (catalog::Base* base : bases) bases_.emplace_back(*base, options.slice, slicer_);
  if (options.side_threads > 0) side_.emplace(options);
  publish();
  thread_ = std::thread(&Engine::loop, this);
}

Engine::~Engine() {
  wake([this] { closing_ = true; });
  thread_.join();
}

sched::BaseId Engine::id_of(const catalog::Base& base) const {
  const auto found = std::ranges::find_if(bases_, [&](const BaseState& state) { return &state.base == &base; });
  invariant(found != bases_.end(), "the engine was not given that base");
  return static_cast<sched::BaseId>(found - bases_.begin());
}

std::vector<sched::TurnId> Engine::submit(const catalog::Base& base, std::vector<TurnRequest> requests) {
  const sched::BaseId base_id = id_of(base);
  const catalog::Limits& limits = base.limits();
  Serving::Turns turns;
  for (TurnRequest& request : requests) {
    if (request.prompt.empty()) refuse("The prompt is empty.");
    if (std::ssize(request.prompt) > limits.context) refuse_long_prompt(request.prompt.size(), limits.context);
    request.listener = listeners_.track(std::move(request.listener));
    turns.emplace_back(std::move(request), limits.context).base = base_id;
  }
  std::vector<sched::TurnId> ids;
  wake([&] {
    int& open_turns = bases_[base_id].open_turns;
    if (open_turns + std::ssize(turns) > limits.parallel + kQueueLimit) {
      throw Error(Fault::kBusy, fmt::format("The queue is full: {} turns may wait. Try again shortly.", kQueueLimit),
                  "", "queue_full");
    }
    for (ActiveTurn& turn : turns) {
      turn.id = ids.emplace_back(next_id_++);
      turn.arrival = now();  // Under the lock, so none falls between a boundary and the look at the inbox.
    }
    open_turns += static_cast<int>(turns.size());
    arrivals_.splice(arrivals_.end(), turns);
  });
  return ids;
}

void Engine::stop(sched::TurnId id) {
  wake([&] { stops_.push_back(id); });
}

Status Engine::status(const catalog::Base& base) const {
  const std::scoped_lock lock(mutex_);
  Status status = bases_[id_of(base)].status;
  status.slices = scheduler_.figures();
  const sched::Cores& cores = scheduler_.cores();
  status.machine = {.serving_threads = cores.serving_threads(),
                    .background_threads = cores.background_threads(scheduler_.pacer().pacing().fraction()),
                    .wanted_by_others = cores.wanted(),
                    .stands_aside = cores.stands_aside()};
  return status;
}

sched::Timeline Engine::timeline(Instant since) const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.timeline().since(since);
}

bool Engine::cores_are_wanted() const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.cores().rests(scheduler_.pacer().pacing().fraction()) ||
         std::ranges::any_of(bases_, [](const BaseState& state) { return state.open_turns > 0; });
}

sched::StageRates Engine::rates(const catalog::Base& base) const {
  const std::scoped_lock lock(mutex_);
  return bases_[id_of(base)].rates;
}

}  // namespace giveway::engine
