#include "engine/engine.h"

#include "base/error.h"

namespace giveway::engine {

Engine::Engine(const model::Model& model, const Options& options)
    : model_(model),
      options_(options),
      slicer_(options.threads),
      scheduler_(options.slice, options.max_gap),
      serving_(model, options, scheduler_, slicer_) {
  invariant(options.pages >= least_pages(options.context), "the pool cannot hold the longest turn");
  if (options.side_threads > 0) side_.emplace(options);
  thread_ = std::thread(&Engine::loop, this);
}

Engine::~Engine() {
  wake([this] { closing_ = true; });
  thread_.join();
}

void Engine::loop() {
  std::unique_lock lock(mutex_);
  // Arrivals are stamped under the lock too, so none falls between a boundary and the look at the inbox.
  for (Instant boundary = now(); !closing_;) {
    const TrainingWork* const work = next_work();
    const sched::Slice slice =
        scheduler_.next(boundary, work != nullptr, side_ ? serving_.predicted_step() : std::nullopt);
    training_.waiting_for_serving = work && !slice.train;
    sched::Outcome outcome;
    woken_ = false;
    if (slice.serve || slice.train) {
      run(slice, lock, outcome);
    } else {
      inbox_changed_.wait(lock, [this] { return woken_; });
    }

    outcome.end = boundary = now();
    if (work == work_) outcome.job = job_id_;
    serving_.add(arrivals_);
    scheduler_.report(slice, outcome);
    scheduler_.set_recording(job_ && !paused_);
    for (const sched::TurnId id : std::exchange(stops_, {})) serving_.stop(id);
    if (closing_) serving_.stop_all();
    serving_.settle(boundary);
    settle_training(work, outcome.progress);
  }
}

void Engine::run(const sched::Slice& slice, std::unique_lock<std::mutex>& lock, sched::Outcome& outcome) {
  TrainingWork* const work = next_work();
  const bool undisturbed = !slice.train && scheduler_.pacer().undisturbed();
  const bool beside = slice.train == sched::Window::kBeside;
  Turn* const reader = slice.serve && slice.serve->reader ? &turn_of(slice.serve->reader) : nullptr;
  // A slice that fails takes only its own turns with it.
  const auto guarded = [&](const auto& serve) {
    try {
      serve();
    } catch (const std::exception& error) {
      if (reader) reader->fail(error.what());
      for (sched::Turn* turn : outcome.served) turn_of(turn).fail(error.what());
    }
  };
  const auto step = [&](device::Lane& lane) { guarded([&] { serving_.decode(lane, undisturbed, outcome); }); };

  if (reader) guarded([&] { serving_.begin_read(*reader); });
  lock.unlock();
  if (side_ && std::exchange(side_ran_last_, beside) != beside) beside ? slicer_.lane().rest() : side_->rest();
  if (reader) {
    if (reader->read) guarded([&] { serving_.read(*reader, outcome); });
  } else if (beside && side_) {
    outcome.progress = side_->run(*work, serving_.predicted_step().value_or(options_.slice), step);
  } else if (slice.train) {
    outcome.progress = work->run(slicer_, options_.slice, Slicer::Cut::kEven);
  } else {
    step(slicer_.lane());
  }
  lock.lock();
}

void Engine::settle_training(const TrainingWork* ran, Millis progress) {
  rates_ = slicer_.rates();
  if (evaluations_.remove_if(std::mem_fn(&TrainingWork::over)) > 0) work_over_.notify_all();
  if (!work_) return;
  if (const double tokens = work_->tokens_in(progress); ran == work_ && tokens > 0) {
    training_.tokens += tokens;
    training_.device_time += progress;
  }
  if (work_->over() || interrupted_) {
    work_ = nullptr;
    work_over_.notify_all();
  }
}

void Engine::wake(const std::function<void()>& change) {
  {
    const std::scoped_lock lock(mutex_);
    change();
    woken_ = true;
  }
  inbox_changed_.notify_one();
}

std::vector<sched::TurnId> Engine::submit(std::vector<TurnRequest> requests) {
  std::list<Turn> turns;
  for (TurnRequest& request : requests) {
    if (request.prompt.empty()) refuse("The prompt is empty.");
    if (std::ssize(request.prompt) > options_.context) refuse_long_prompt(request.prompt.size(), options_.context);
    request.listener = listeners_.track(std::move(request.listener));
    turns.emplace_back(std::move(request), options_.context);
  }
  std::vector<sched::TurnId> ids;
  wake([&] {
    if (std::cmp_greater(serving_.size() + arrivals_.size() + turns.size(), options_.parallel + kQueueLimit)) {
      throw Error(Fault::kBusy, fmt::format("The queue is full: {} turns may wait. Try again shortly.", kQueueLimit),
                  "", "queue_full");
    }
    for (Turn& turn : turns) {
      turn.id = ids.emplace_back(next_id_++);
      turn.arrival = now();
    }
    arrivals_.splice(arrivals_.end(), turns);
  });
  return ids;
}

void Engine::stop(sched::TurnId id) {
  wake([&] { stops_.push_back(id); });
}

Status Engine::status() const {
  const std::scoped_lock lock(mutex_);
  Status status{.slices = scheduler_.figures()};
  serving_.fill(status);
  return status;
}

sched::Timeline Engine::timeline(Instant since) const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.timeline().since(since);
}

bool Engine::busy() const {
  const std::scoped_lock lock(mutex_);
  return serving_.size() + arrivals_.size() > 0;
}

Millis Engine::predict(const model::Stages& stages) const {
  const std::scoped_lock lock(mutex_);
  return predicted_time(stages, rates_);
}

void Engine::begin_job(sched::Pacing pacing, std::string id) {
  wake([&] {
    scheduler_.begin_job(pacing);
    training_ = {};
    job_ = true;
    job_id_ = std::move(id);
    paused_ = interrupted_ = false;
  });
}

void Engine::end_job() {
  wake([this] { job_ = false; });
}

void Engine::train(model::Stages& stages, double tokens) {
  std::unique_lock lock(mutex_);
  if (interrupted_) throw Interrupted();
  TrainingWork work(stages, tokens, rates_);
  work_ = &work;
  woken_ = true;
  inbox_changed_.notify_one();
  work_over_.wait(lock, [this] { return !work_; });
  if (work.error()) std::rethrow_exception(work.error());
  if (!stages.done()) throw Interrupted();
}

void Engine::evaluate(model::Stages& stages, sched::Pacing pacing) {
  std::unique_lock lock(mutex_);
  if (!job_ && scheduler_.pacer().pacing() != pacing) scheduler_.pacer().set(pacing);
  TrainingWork work(stages, 0, rates_);
  evaluations_.push_back(&work);
  woken_ = true;
  inbox_changed_.notify_one();
  work_over_.wait(lock, [&] { return std::ranges::count(evaluations_, &work) == 0; });
  if (work.error()) std::rethrow_exception(work.error());
}

void Engine::set_pacing(sched::Pacing pacing) {
  wake([&] { scheduler_.pacer().set(pacing); });
}

void Engine::set_paused(bool paused) {
  wake([&] { paused_ = paused; });
}

void Engine::interrupt_job() {
  wake([this] { interrupted_ = true; });
}

TrainingStatus Engine::training_status() const {
  const std::scoped_lock lock(mutex_);
  TrainingStatus status = training_;
  status.pacing = scheduler_.pacer().pacing();
  status.figures = scheduler_.record().figures();
  return status;
}

}  // namespace giveway::engine
