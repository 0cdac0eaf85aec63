#pragma once

#include <deque>

#include "engine/listeners.h"
#include "engine/load_meter.h"
#include "engine/serving.h"
#include "engine/side_lane.h"

namespace giveway::engine {

/// The one thread that gives the device to decoding, reading and background work, for any number of bases. It repeats:
/// take in what has arrived, ask the scheduler for a slice, run it, report its time.
///
/// Every method may be called from any thread, and none waits for a device. The lock guards only the inbox, the
/// scheduler's books and copies of the bases' state, so a device that stalls holds up nothing but the engine's thread.
/// Background work comes in through BackgroundTask.
class Engine {
 public:
  /// The bases must outlive it.
  Engine(const std::vector<catalog::Base*>& bases, const Options& options);
  /// Fails the turns that are left. No BackgroundTask may be left.
  ~Engine();

  const Options& options() const { return options_; }

  /// Takes all or none. Refuses a prompt that is empty or past the context, and turns that the queue has no room for.
  std::vector<sched::TurnId> submit(const catalog::Base& base, std::vector<TurnRequest> requests);
  /// Ends a turn within a slice. It is harmless if the turn is over.
  void stop(sched::TurnId id);
  /// Ends every turn with an error, for when the engine's thread is stuck for good.
  void abandon(const std::string& error) { listeners_.fail_all(error); }

  Status status(const catalog::Base& base) const;
  sched::Timeline timeline(Instant since) const;
  /// Whether there are turns, or other programs that background work stands aside for.
  bool cores_are_wanted() const;
  /// A base's rates as they are now, to predict what its stages would take on an idle device.
  sched::StageRates rates(const catalog::Base& base) const;

 private:
  friend class BackgroundTask;

  struct BaseState {
    BaseState(catalog::Base& served, Millis slice, Slicer& slicer) : base(served), serving(served, slice, slicer) {}

    catalog::Base& base;
    Serving serving;  ///< Only for the engine's thread.
    // The lock guards the rest.
    int open_turns = 0;  ///< Submitted, and not ended.
    Status status;
    sched::StageRates rates;
  };

  sched::BaseId id_of(const catalog::Base& base) const;
  /// Makes a change under the lock, and has the engine's thread look at it.
  template <typename Change>
  void wake(const Change& change) {
    {
      const std::scoped_lock lock(mutex_);
      change();
      woken_ = true;
    }
    inbox_changed_.notify_one();
  }

  // The engine's thread. These take the lock themselves, where they need it.
  void loop();
  /// Returns false once the engine is closing.
  bool run_slice();
  void execute(const sched::Slice& slice, TaskState* task, sched::Outcome& outcome);
  void settle(const std::vector<sched::TurnId>& stops, bool closing);
  void watch_load();
  void end_finished();
  void recover();
  // These need the lock.
  void take_arrivals();
  void publish();

  const Options options_;
  Listeners listeners_;

  // Only for the engine's thread.
  Slicer slicer_;
  std::optional<SideLane> side_;
  std::optional<LoadMeter> meter_;
  bool side_ran_last_ = false;
  Instant boundary_ = now();  ///< The end of the last slice.
  Serving::Turns finished_;   ///< Their last events have not been sent.

  std::deque<BaseState> bases_;  ///< By their ids.

  mutable std::mutex mutex_;
  std::condition_variable inbox_changed_;
  std::condition_variable stages_settled_;
  sched::Scheduler scheduler_;
  BackgroundQueue background_;
  Serving::Turns arrivals_;
  std::vector<sched::TurnId> stops_;
  sched::TurnId next_id_ = 1;
  bool woken_ = false;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace giveway::engine
