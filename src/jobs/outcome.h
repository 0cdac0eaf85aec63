#pragma once

#include <span>

#include "jobs/history.h"
#include "jobs/settings.h"

// What a job's losses say: when it has trained enough, and what to tell its user. docs/fine-tuning.md has the rules.
namespace giveway::jobs {

/// The most epochs that "enough" takes, for a file of that size.
int most_epochs(std::int64_t steps_per_epoch);
/// Whether more epochs after these would teach nothing.
bool has_trained_enough(std::span<const Checkpoint> epochs);
/// The share of its remaining steps that a job is likely to run. It is below 1 only where "enough" may stop it early.
double likely_share_left(const Settings& settings, std::int64_t step, std::int64_t steps);

/// A job's losses, oldest first.
struct LossHistory {
  std::vector<double> steps;
  std::vector<Checkpoint> epochs;  ///< None for a round of --learn.
  std::optional<double> held_out_before;
};

struct Outcome {
  std::string summary;
  std::optional<std::string> warning;  ///< With the setting to change.
};

/// There must be a step.
Outcome outcome_of(const Settings& settings, const LossHistory& losses);

}  // namespace giveway::jobs
