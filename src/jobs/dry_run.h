#pragma once

#include "data/report.h"
#include "jobs/job_data.h"

namespace giveway::jobs {

/// What a job would do.
struct DryRun {
  Settings settings;
  data::FileReport training;
  std::optional<data::FileReport> validation;
  data::Findings findings;
  int epochs = 0;  ///< With "enough" this is the most, and so is all that follows from it.
  std::int64_t steps = 0;
  std::size_t memory_bytes = 0;
  std::uint64_t disk_bytes = 0;       ///< Its adapter and checkpoints, which stay.
  std::uint64_t peak_disk_bytes = 0;  ///< With its resume files, which go when it ends.
  Seconds expected{};                 ///< On an idle device.
  Seconds likely{};                   ///< Less, where "enough" may stop the job early.
};

/// Trains a throwaway adapter for one small step, so that the engine knows what each stage of training costs here.
/// It takes training's memory, so no job may be running. `between` is called often, and may throw.
void learn_rates(const JobContext& context, const std::function<void()>& between);

/// It allocates nothing for training. The expected time needs learn_rates() to have run.
DryRun report_on(const JobContext& context, const Settings& settings, const JobData& job);

}  // namespace giveway::jobs
