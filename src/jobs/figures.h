#pragma once

#include <cstdint>
#include <optional>

#include "base/json.h"
#include "sched/training_record.h"

namespace giveway::jobs {

// A job's numbers. One with no sample is absent. Each has one name, in the database, on the wire and in the metrics,
// which for_each() gives.

/// How far a job is.
struct Progress {
  std::int64_t step = 0;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> epochs;  ///< With "enough", these two are the most until the job has trained.
  std::int64_t tokens_done = 0;
  std::optional<std::int64_t> tokens_total;
  std::optional<double> tokens_per_s;
  std::optional<double> eta_s;         ///< If every planned step is run.
  std::optional<double> likely_eta_s;  ///< Less, where "enough" may stop the job early.
  std::optional<double> train_loss;
  std::optional<double> valid_loss_before;
  std::optional<double> valid_loss;

  template <typename Self, typename Visit>
  static void for_each(Self& self, const Visit& visit) {
    visit("step", self.step);
    visit("steps", self.steps);
    visit("epochs", self.epochs);
    visit("tokens_done", self.tokens_done);
    visit("tokens_total", self.tokens_total);
    visit("tokens_per_s", self.tokens_per_s);
    visit("eta_s", self.eta_s);
    visit("likely_eta_s", self.likely_eta_s);
    visit("train_loss", self.train_loss);
    visit("valid_loss_before", self.valid_loss_before);
    visit("valid_loss", self.valid_loss);
  }
};

/// What a job has cost serving since it last took the device. docs/slowdown.md explains each.
struct PacingFigures {
  std::optional<std::int64_t> slowdown_ppm_realized;
  std::optional<double> decode_tps_no_window;
  std::optional<double> decode_tps_in_window;
  std::optional<double> decode_tps_no_window_recent;
  std::optional<double> decode_tps_in_window_recent;
  std::int64_t windows = 0;
  std::int64_t windows_while_busy = 0;
  std::int64_t windows_on_side_lane = 0;
  std::optional<double> window_ms_last;
  std::optional<double> window_ms_p50;
  std::optional<double> window_ms_p95;
  std::optional<double> window_ms_max;
  std::int64_t yielded_ms = 0;
  bool standing_aside = false;
  std::int64_t stood_aside_ms = 0;
  std::int64_t busy_window_ms = 0;
  std::int64_t busy_yield_ms = 0;
  std::int64_t turns_clean = 0;
  std::int64_t turns_overlapped = 0;
  std::optional<std::int64_t> turn_slowdown_ppm_p50;
  std::optional<std::int64_t> turn_slowdown_ppm_p95;
  std::optional<std::int64_t> turn_slowdown_ppm_max;

  template <typename Self, typename Visit>
  static void for_each(Self& self, const Visit& visit) {
    visit("slowdown_ppm_realized", self.slowdown_ppm_realized);
    visit("decode_tps_no_window", self.decode_tps_no_window);
    visit("decode_tps_in_window", self.decode_tps_in_window);
    visit("decode_tps_no_window_recent", self.decode_tps_no_window_recent);
    visit("decode_tps_in_window_recent", self.decode_tps_in_window_recent);
    visit("windows", self.windows);
    visit("windows_while_busy", self.windows_while_busy);
    visit("windows_on_side_lane", self.windows_on_side_lane);
    visit("window_ms_last", self.window_ms_last);
    visit("window_ms_p50", self.window_ms_p50);
    visit("window_ms_p95", self.window_ms_p95);
    visit("window_ms_max", self.window_ms_max);
    visit("yielded_ms", self.yielded_ms);
    visit("standing_aside", self.standing_aside);
    visit("stood_aside_ms", self.stood_aside_ms);
    visit("busy_window_ms", self.busy_window_ms);
    visit("busy_yield_ms", self.busy_yield_ms);
    visit("turns_clean", self.turns_clean);
    visit("turns_overlapped", self.turns_overlapped);
    visit("turn_slowdown_ppm_p50", self.turn_slowdown_ppm_p50);
    visit("turn_slowdown_ppm_p95", self.turn_slowdown_ppm_p95);
    visit("turn_slowdown_ppm_max", self.turn_slowdown_ppm_max);
  }
};

/// Rounded as they are shown.
PacingFigures pacing_figures_of(const sched::TrainingFigures& measured);

/// To hundredths.
std::optional<double> rounded(std::optional<double> value);

/// An object of the figures by their names.
template <typename Figures>
Json named_figures(const Figures& figures) {
  Json object = Json::object();
  Figures::for_each(figures, [&](const char* name, const auto& value) {
    if constexpr (requires { value.has_value(); }) {
      object[name] = or_null(value);
    } else {
      object[name] = value;
    }
  });
  return object;
}

}  // namespace giveway::jobs
