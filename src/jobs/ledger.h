#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "store/store.h"

namespace giveway::jobs {

/// Jobs and their events as they are stored. A job is OpenAI's object for it, with an `internal` part that no route
/// shows. Any thread may use it.
class Ledger {
 public:
  explicit Ledger(store::Database& database) : database_(database) {}

  void add(const Json& job) { database_.put(store::Table::kJobs, job); }
  /// Fails with kNotFound.
  Json get(const std::string& id) const;
  std::vector<Json> list(const store::Query& query) const;
  /// Nothing comes between `edit`'s look at the job and the write. If the write fails, as on a full disk, the change
  /// still shows until the process ends, and the job's next write carries it.
  Json change(const std::string& id, const std::function<void(Json& job)>& edit);

  /// `level` is info, warn or error. It is dropped if it cannot be stored. It is also logged, but for an error's
  /// text, which may quote a row.
  void note(const std::string& job, const std::string& level, const std::string& message);
  /// A step that is taken again, after a restart, replaces its event.
  void note_step(const std::string& job, const std::string& message, const Json& metrics);

  /// The gate's decision, with its figures as the event's data. A job has one such event.
  void note_gate(const std::string& job, const Json& verdict);

 private:
  store::Database& database_;
  mutable std::recursive_mutex mutex_;
  std::map<std::string, Json> unsaved_;
};

bool has_ended(const Json& job);

}  // namespace giveway::jobs
