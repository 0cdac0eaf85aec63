#include "jobs/figures.h"

#include <cmath>

#include "sched/pacing.h"

namespace giveway::jobs {
namespace {

std::optional<std::int64_t> ppm(std::optional<double> share) {
  if (!share) return std::nullopt;
  return std::llround(*share * sched::kMillion);
}

std::optional<double> part(const std::optional<sched::Spread>& spread, double sched::Spread::* which) {
  return spread ? std::optional(*spread.*which) : std::nullopt;
}

}  // namespace

std::optional<double> rounded(std::optional<double> value) {
  return value ? std::optional(std::round(*value * 100) / 100) : std::nullopt;
}

PacingFigures pacing_figures_of(const sched::TrainingFigures& measured) {
  using sched::Spread;
  return {.slowdown_ppm_realized = ppm(measured.slowdown),
          .decode_tps_no_window = rounded(measured.decode_tps_no_window),
          .decode_tps_in_window = rounded(measured.decode_tps_in_window),
          .decode_tps_no_window_recent = rounded(measured.decode_tps_no_window_recent),
          .decode_tps_in_window_recent = rounded(measured.decode_tps_in_window_recent),
          .windows = measured.windows,
          .windows_while_busy = measured.windows_while_busy,
          .windows_on_side_lane = measured.windows_beside,
          .window_ms_last = rounded(part(measured.window_ms, &Spread::last)),
          .window_ms_p50 = rounded(part(measured.window_ms, &Spread::p50)),
          .window_ms_p95 = rounded(part(measured.window_ms, &Spread::p95)),
          .window_ms_max = rounded(part(measured.window_ms, &Spread::max)),
          .yielded_ms = std::llround(measured.yielded.count()),
          .standing_aside = measured.standing_aside,
          .stood_aside_ms = std::llround(measured.stood_aside.count()),
          .busy_window_ms = std::llround(measured.busy_window.count()),
          .busy_yield_ms = std::llround(measured.busy_yield.count()),
          .turns_clean = measured.turns_clean,
          .turns_overlapped = measured.turns_overlapped,
          .turn_slowdown_ppm_p50 = ppm(part(measured.turn_slowdown, &Spread::p50)),
          .turn_slowdown_ppm_p95 = ppm(part(measured.turn_slowdown, &Spread::p95)),
          .turn_slowdown_ppm_max = ppm(part(measured.turn_slowdown, &Spread::max))};
}

}  // namespace giveway::jobs
