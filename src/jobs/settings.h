#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "jobs/fit.h"
#include "model/adapter.h"
#include "sched/pacing.h"

namespace giveway::jobs {

// A stored job is read back within these, so they hold for every way of making one.
constexpr int kLargestRank = 512;
constexpr double kLeastAlpha = 1e-3;
constexpr double kLargestAlpha = 1e4;

enum class Schedule : std::uint8_t { kCosine, kLinear, kConstant };

/// What a job is to do. A request and a stored job spell it the same way.
struct Settings {
  std::string training_file;
  std::optional<std::string> validation_file;
  std::optional<std::string> from;  ///< The adapter to go on from, by its full name.
  std::optional<std::string> suffix;
  std::optional<bool> dpo;  ///< If absent, the first row decides.
  double beta = 0.1;
  int epochs = 3;
  int batch_size = 4;
  double learning_rate = 2e-4;
  double multiplier = 1;
  Schedule schedule = Schedule::kCosine;
  std::int64_t seed = 0;
  bool shuffle = true;
  int rank = 16;
  double alpha = 32;
  std::vector<formats::Target> targets{formats::kTargets.begin(), formats::kTargets.end()};
  std::optional<int> top_layers;
  std::optional<int> max_seq_len;  ///< If absent, the longest that memory allows.
  Fit fit = Fit::kRefuse;
  sched::Pacing pacing;

  std::optional<std::string> promote_to;
  std::optional<std::string> check_file;  ///< In place of the gate's own check set.
  double check_margin = 0.25;
  /// Null, or the rule's note of the round that this job is. Such a job keeps no checkpoints as adapters.
  Json round;

  /// What only /train sets.
  struct Direct {
    std::string out;  ///< A copy of the adapter is written under this name in --train-dir.
    double held_out = 0;
    bool windows = false;  ///< The one row is a long text, to be split.
    bool parse_special = false;
    std::optional<int> memory_mib;
    std::vector<std::string> ignored;
  };
  std::optional<Direct> direct;

  model::AdapterShape shape(const model::Config& config) const;
  /// The other way, for a job that goes on from an adapter.
  void take_shape(const model::AdapterShape& given, const model::Config& config);
  /// For the step that has `step` before it, out of `steps`.
  double rate_at(std::int64_t step, std::int64_t steps) const;
};

/// Reads the public fields. It leaves `from` and `direct` alone, and `usual` paces a job that names no pacing.
Settings read_settings(const Fields& request, sched::Pacing usual);
std::optional<sched::Pacing> read_pacing(const Fields& request);
/// `key` holds PEFT's or GGUF's names, in an array or joined by commas.
std::optional<std::vector<formats::Target>> read_targets(const Fields& holder, std::string_view key);

/// The fields of a job that hold its settings, and the way back.
Json describe(const Settings& settings);
Json describe(sched::Pacing pacing);
Settings settings_of(const Json& job);
const char* name_of(Fit fit);

}  // namespace giveway::jobs
