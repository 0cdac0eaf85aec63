#pragma once

#include <map>
#include <mutex>

#include "jobs/history.h"
#include "jobs/job.h"
#include "store/database.h"

namespace giveway::jobs {

/// Jobs, their events and their checkpoints, in the database. Any thread may use it.
class JobStore {
 public:
  explicit JobStore(store::Database& database) : database_(database) {}

  void add(const Job& job);
  /// Fails with kNotFound.
  Job get(const std::string& id) const;
  std::vector<Job> list(const store::Query& query) const;
  std::vector<Job> unfinished() const;
  /// The id of the newest job that /train started, and of the newest round of --learn for a stable name.
  std::optional<std::string> newest_direct() const;
  std::optional<std::string> newest_round(const std::string& name) const;
  /// Nothing comes between `edit`'s look at the job and the write. If the write fails, as on a full disk, the change
  /// still shows until the process ends, and the job's next write carries it.
  Job change(const std::string& id, const std::function<void(Job& job)>& edit);
  /// With its events and the records of its checkpoints.
  void remove(const std::string& id);

  /// It is dropped if it cannot be stored. It is also logged, but for an error's text, which may quote a row.
  void note(const std::string& job, Level level, const std::string& message);
  /// A step that is taken again, after a restart, replaces its event.
  void note_step(const std::string& job, const StepMetrics& metrics);
  /// The gate's decision. A job has one such event.
  void note_gate(const std::string& job, const eval::Verdict& verdict);
  std::vector<Event> events(const std::string& job, store::Query query) const;
  /// Oldest first.
  void each_step(const std::string& job, const std::function<void(const StepMetrics&)>& visit) const;

  /// It gives the checkpoint its id.
  void add_checkpoint(Checkpoint checkpoint);
  bool has_checkpoint(const std::string& job, std::int64_t step) const;
  std::vector<Checkpoint> checkpoints(const std::string& job, store::Query query) const;

 private:
  store::Database& database_;
  mutable std::recursive_mutex mutex_;
  std::map<std::string, Job> unsaved_;
};

}  // namespace giveway::jobs
