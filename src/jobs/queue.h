#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "jobs/ledger.h"
#include "jobs/workshop.h"

namespace giveway::jobs {

/// Runs jobs one at a time, oldest first, on a thread of its own. Jobs that a restart cut off go on by themselves.
/// Any thread may use it. Each method returns the job as it then is, with its `internal` part.
class Queue {
 public:
  explicit Queue(const Workshop& workshop);
  ~Queue();
  /// Stops the running job and saves its last whole step, for the next start to go on with, and waits for the thread.
  void close();

  /// Both refuse, up front, files that are not there and a job that memory cannot hold.
  Json create(Settings settings, const Json& metadata = {});
  /// `between` is called after each row, and may throw.
  Json dry_run(Settings settings, const std::function<void()>& between);

  Json get(const std::string& id) const;
  std::vector<Json> list(const store::Query& query) const;
  /// The job that has the device, even if it is paused.
  std::optional<Json> current() const;
  /// The jobs that have not ended, oldest first.
  std::vector<Json> unfinished() const;

  Json cancel(const std::string& id);
  /// A paused job keeps its step in flight, unless another job waits: then it ends the step, saves it, and makes room.
  Json pause(const std::string& id);
  /// It also takes a job that failed, which goes on from its last checkpoint.
  Json resume(const std::string& id);
  Json pace(const std::string& id, sched::Pacing pacing);

 private:
  void loop();
  void give_turn(const std::string& id, std::unique_lock<std::mutex>& lock);
  void run(const std::string& id, std::unique_lock<std::mutex>& lock);
  void know_rates();
  // These need the lock.
  void end(const std::string& id, const Json& fields);
  Json set_status(const std::string& id, const std::string& status, const std::string& event);
  std::optional<std::string> next_queued() const;
  Json live(Json job) const;
  void steer();

  const Workshop& workshop_;
  Ledger ledger_;
  std::mutex rates_mutex_;
  bool rates_known_ = false;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> unfinished_;
  std::optional<std::string> current_;
  bool closing_ = false;
  std::atomic<bool> must_leave_ = false;
  std::thread thread_;
};

}  // namespace giveway::jobs
