#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "jobs/queue.h"
#include "learn/recorder.h"

namespace giveway::learn {

struct RuleOptions {
  std::string name;  ///< The stable name that is trained from, and promoted to.
  int after = 20;    ///< New corrections that start a round.
  std::optional<Path> check_file;
};

/// If the job is a round that has ended and did not fail, its corrections are no longer new. It is harmless to call
/// twice.
void count_round(store::Database& database, const jobs::Job& job);

/// After enough new corrections, starts a job that goes on from a stable name, and moves that name if it passes the
/// gate. One round runs at a time. It works on a thread of its own.
class Rule {
 public:
  struct Status {
    std::int64_t new_corrections = 0;
    /// Why the last round failed or could not start. Its corrections still count as new.
    std::optional<std::string> problem;
  };

  /// Creates the stable name, at the base, if there is none.
  Rule(const jobs::JobContext& context, jobs::Queue& queue, Recorder& recorder, RuleOptions options);
  ~Rule();

  /// Call it after any feedback or deletion, and after a job is resumed.
  void wake();
  const RuleOptions& options() const { return options_; }
  Status status() const;

 private:
  void loop();
  /// Returns whether a round is under way.
  bool look();
  void keep_failed_round(const jobs::Job& job);
  void discard_round(const jobs::Job& job);
  void start_round(std::int64_t up_to);
  void remove_files(const std::vector<std::string>& ids);
  void set_problem(std::optional<std::string> problem);
  std::int64_t new_corrections() const;
  std::string tally(const char* what) const { return what + (" " + options_.name); }

  const jobs::JobContext& context_;
  store::Store& store_;
  jobs::Queue& queue_;
  Recorder& recorder_;
  const RuleOptions options_;
  std::string check_rows_;
  /// The count of feedback when a round was last tried by this process. A failed one is tried again only after more.
  std::optional<std::int64_t> attempted_at_;

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  std::optional<std::string> problem_;
  bool due_ = true;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace giveway::learn
