#pragma once

#include <functional>
#include <string>

#include "jobs/ledger.h"
#include "jobs/prepare.h"
#include "jobs/resume_file.h"

namespace giveway::jobs {

/// One job's training, from its files or its last checkpoint to its adapter, on the queue's thread.
class Run {
 public:
  struct Result {
    std::string adapter;
    std::string result_file;
    Json verdict;  ///< The gate's, or null.
  };

  /// When `must_leave` says so, the run saves what it has, between two steps, and throws engine::Interrupted.
  Run(const Workshop& workshop, Ledger& ledger, const Json& job, std::function<bool()> must_leave);

  Result finish();

 private:
  Data read_data();
  formats::AdapterFile train_to_the_end();
  Json pass_gate();
  train::Runner runner() const;
  void start(train::Trainer& trainer);
  void take_step(train::Trainer& trainer);
  void end_epoch(train::Trainer& trainer);
  void save(train::Trainer& trainer);
  std::optional<double> validate(train::Trainer& trainer) const;
  void write_direct_copy(const formats::AdapterFile& file) const;
  /// The examples of a step, by their index.
  std::span<const std::uint32_t> rows_of(std::int64_t step);
  void leave_if_asked() const;
  std::function<void()> courtesy() const;

  const Workshop& workshop_;
  Ledger& ledger_;
  const std::string id_;
  const std::function<bool()> must_leave_;
  const Settings settings_;
  const std::string name_;
  const Data data_;
  const std::int64_t steps_;
  std::int64_t step_ = 0;
  ResumePoint point_;  ///< Its optimizer is as it was last saved.
  Millis saved_at_{};  ///< On the job's own clock, which stops while it is paused.
  Millis stepped_at_{};
  std::vector<std::uint32_t> order_;
  std::optional<std::int64_t> order_epoch_;
};

}  // namespace giveway::jobs
