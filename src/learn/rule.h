#pragma once

#include "jobs/queue.h"
#include "learn/recorder.h"

namespace giveway::learn {

struct RuleOptions {
  std::string name;  ///< The stable name that is trained from, and promoted to.
  int after = 20;    ///< New corrections that start a round.
  std::optional<Path> check_file;
};

/// After enough new corrections, starts a job that goes on from a stable name, and moves that name if it passes the
/// gate. One round runs at a time. It works on a thread of its own.
class Rule {
 public:
  /// Creates the stable name, at the base, if there is none.
  Rule(const jobs::Workshop& workshop, jobs::Queue& queue, Recorder& recorder, RuleOptions options);
  ~Rule();

  /// Call it after any feedback.
  void wake();
  Json status() const;

 private:
  void loop();
  /// Returns whether a round is under way.
  bool look();
  void start_round(std::int64_t up_to);
  std::int64_t corrections_after(std::int64_t feedback) const;
  std::string tally(const char* what) const { return what + (" " + options_.name); }

  const jobs::Workshop& workshop_;
  jobs::Queue& queue_;
  Recorder& recorder_;
  const RuleOptions options_;
  std::string check_rows_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool due_ = true;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace giveway::learn
