#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "engine/background_task.h"
#include "jobs/dry_run.h"
#include "jobs/job_store.h"

namespace giveway::jobs {

/// Runs a base's jobs one at a time, oldest first, on a thread of its own. Jobs that a restart cut off go on by
/// themselves. Whatever a job needs is held from its creation until it ends. Any thread may use it.
///
/// A method that returns a job gives it as it then is, with the figures of the moment.
class Queue {
 public:
  explicit Queue(const JobContext& context);
  ~Queue();
  /// Stops the running job and saves its last whole step, for the next start to go on with, and waits for the thread.
  void close();

  /// Both refuse up front what validate() does.
  Job create(Request request, const Json& metadata = {});
  /// `between` is called often, and may throw.
  DryRun dry_run(Request request, const std::function<void()>& between);

  const JobStore& stored() const { return jobs_; }
  Job get(const std::string& id) const;
  std::vector<Job> list(const store::Query& query) const;
  /// The job that has the device, even if it is paused.
  std::optional<Job> current() const;
  /// Whether that job is ready to train, and turns have the device.
  bool waits_for_serving() const;
  /// The jobs that have not ended, oldest first.
  std::vector<Job> unfinished() const;

  Job cancel(const std::string& id);
  /// A paused job keeps its step in flight, unless another job waits: then it ends the step, saves it, and makes room.
  Job pause(const std::string& id);
  /// It also takes a job that failed, which goes on from its last checkpoint.
  Job resume(const std::string& id);
  Job pace(const std::string& id, sched::Pacing pacing);

  /// Deletes the record of a job that has ended, with its events and resume files, and returns it.
  Job remove(const std::string& id);
  /// Refuses a file that an unfinished job needs.
  void remove_file(const std::string& id);

 private:
  /// The job that has the device.
  struct Current {
    std::string id;
    std::unique_ptr<engine::BackgroundTask> task;
  };

  void loop();
  void give_device(const std::string& id, std::unique_lock<std::mutex>& lock);
  void run(const std::string& id, std::unique_lock<std::mutex>& lock);
  void know_rates(const std::function<void()>& between);

  // These need the lock.
  /// Makes a transition, and all that follows from it: the event, the job's claim, and the engine's task.
  Job move(const std::string& id, const Transition& transition);
  /// Deletes the adapter of a job that did not succeed, unless another job or a stable name has taken hold of it.
  void discard_adapter(const std::string& id);
  bool has_device(const std::string& id) const { return current_ && current_->id == id; }
  std::optional<std::string> next_queued() const;
  Job live(Job job) const;
  void apply_statuses();

  const JobContext& context_;
  adapters::Registry& adapters_;
  JobStore jobs_;
  std::mutex rates_mutex_;
  bool rates_known_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> unfinished_;
  std::optional<Current> current_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> must_leave_ = false;
  std::thread thread_;
};

}  // namespace giveway::jobs
