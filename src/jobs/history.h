#pragma once

#include <array>
#include <variant>

#include "eval/verdict.h"

namespace giveway::jobs {

// What a job leaves on its way.

enum class Level : std::uint8_t { kInfo, kWarn, kError };
inline constexpr std::array kLevelNames = {"info", "warn", "error"};

struct StepMetrics {
  std::int64_t step = 0;
  std::int64_t total_steps = 0;
  double train_loss = 0;
  double learning_rate = 0;
};

struct Event {
  std::string id;
  std::int64_t created_at = 0;
  Level level = Level::kInfo;
  std::string message;
  std::variant<std::monostate, StepMetrics, eval::Verdict> data;
};

/// The end of an epoch.
struct Checkpoint {
  std::string id;
  std::int64_t created_at = 0;
  std::string job;
  std::string adapter;  ///< Its full name. The adapter may have been deleted since.
  std::int64_t step = 0;
  std::int64_t epoch = 0;  ///< From 1.
  double train_loss = 0;   ///< Over the epoch.
  std::optional<double> valid_loss;
  double seconds = 0;
};

}  // namespace giveway::jobs
