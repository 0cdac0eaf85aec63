#include "jobs/settings.h"

#include <cmath>
#include <numbers>

namespace giveway::jobs {
namespace {

constexpr double kWarmUpShare = 0.03;

}  // namespace

double Settings::rate_at(std::int64_t step, std::int64_t steps) const {
  const double peak = learning_rate * multiplier;
  if (schedule == Schedule::kConstant) return peak;
  const auto done = static_cast<double>(step);
  const double warm_up = std::ceil(kWarmUpShare * static_cast<double>(steps));
  if (done < warm_up) return peak * (done + 1) / warm_up;
  const double along = (done - warm_up) / (static_cast<double>(steps) - warm_up);
  return peak * (schedule == Schedule::kLinear ? 1 - along : (1 + std::cos(std::numbers::pi * along)) / 2);
}

std::vector<std::string> Settings::files() const {
  std::vector<std::string> ids = {training_file};
  ids.insert(ids.end(), more_training_files.begin(), more_training_files.end());
  if (validation_file) ids.push_back(*validation_file);
  if (check_file) ids.push_back(*check_file);
  return ids;
}

}  // namespace giveway::jobs
