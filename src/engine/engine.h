#pragma once

#include "engine/listeners.h"
#include "engine/serving.h"
#include "engine/training.h"

namespace giveway::engine {

/// Thrown to a job whose training was interrupted.
struct Interrupted : std::exception {};

/// The one thread that gives the device to decoding, reading and training. It repeats: take in what has arrived, ask
/// the scheduler for a slice, run it, report its time.
///
/// Every method may be called from any thread. None but train() and evaluate() waits for a slice: the lock is never
/// held during one.
class Engine {
 public:
  Engine(const model::Model& model, const Options& options);
  /// Fails the turns that are left. No job may be in train().
  ~Engine();

  const model::Model& model() const { return model_; }
  const Options& options() const { return options_; }

  /// Takes all or none. Refuses a prompt that is empty or past the context, and turns that the queue has no room for.
  std::vector<sched::TurnId> submit(std::vector<TurnRequest> requests);
  /// Ends a turn within a slice. It is harmless if the turn is over.
  void stop(sched::TurnId id);
  /// Ends every turn with an error, for when the engine's thread is stuck for good. It takes no lock of that thread's.
  void abandon(const std::string& error) { listeners_.fail_all(error); }
  Status status() const;
  sched::Timeline timeline(Instant since) const;
  /// Whether there are turns.
  bool busy() const;
  /// The time that stages would take on an idle device, by the rates learned so far.
  Millis predict(const model::Stages& stages) const;

  /// One job trains at a time, between these two calls. The timeline shows it under `id`.
  void begin_job(sched::Pacing pacing, std::string id = {});
  void end_job();
  /// Runs the stages in slices, paced, and returns when they are done. It is a train::Runner.
  void train(model::Stages& stages, double tokens);
  void set_pacing(sched::Pacing pacing);
  /// Takes effect within a slice, and keeps the stages where they are.
  void set_paused(bool paused);
  /// Makes train() throw Interrupted, now and until the next job begins.
  void interrupt_job();
  TrainingStatus training_status() const;

  /// Runs stages that are no job's, in training's slices and ahead of any job's stages. `pacing` holds if there is no
  /// job. It returns when they are done, and several threads may call it.
  void evaluate(model::Stages& stages, sched::Pacing pacing);

 private:
  void loop();
  /// Lets go of the lock while the slice runs.
  void run(const sched::Slice& slice, std::unique_lock<std::mutex>& lock, sched::Outcome& outcome);
  void settle_training(const TrainingWork* ran, Millis progress);
  /// What a slice of training would run now, if anything.
  TrainingWork* next_work() const { return !evaluations_.empty() ? evaluations_.front() : paused_ ? nullptr : work_; }
  void wake(const std::function<void()>& change);

  const model::Model& model_;
  const Options options_;
  Slicer slicer_;
  std::optional<SideLane> side_;
  bool side_ran_last_ = false;

  Listeners listeners_;
  mutable std::mutex mutex_;
  std::condition_variable inbox_changed_;
  std::condition_variable work_over_;
  sched::Scheduler scheduler_;
  Serving serving_;
  std::list<Turn> arrivals_;
  std::vector<sched::TurnId> stops_;
  sched::TurnId next_id_ = 1;
  bool woken_ = false;
  bool closing_ = false;

  sched::StageRates rates_;  ///< A copy of the slicer's, for other threads.
  TrainingWork* work_ = nullptr;
  std::list<TrainingWork*> evaluations_;
  bool job_ = false;
  std::string job_id_;
  bool paused_ = false;
  bool interrupted_ = false;
  TrainingStatus training_;

  std::thread thread_;
};

}  // namespace giveway::engine
