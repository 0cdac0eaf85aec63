#include "jobs/figures.h"

#include <cmath>

#include "jobs/settings.h"

namespace giveway::jobs {
namespace {

Json rounded(std::optional<double> value) { return value ? Json(std::round(*value * 100) / 100) : Json(); }
Json ppm(std::optional<double> share) { return share ? Json(std::llround(*share * sched::kMillion)) : Json(); }

std::optional<double> part(const std::optional<sched::Spread>& spread, double sched::Spread::* which) {
  return spread ? std::optional(*spread.*which) : std::nullopt;
}

}  // namespace

Json pacing_figures(sched::Pacing pacing, const sched::TrainingFigures& figures) {
  using sched::Spread;
  Json fields = describe(pacing);
  fields.update({{"slowdown_ppm_realized", ppm(figures.slowdown)},
                 {"decode_tps_no_window", rounded(figures.decode_tps_no_window)},
                 {"decode_tps_in_window", rounded(figures.decode_tps_in_window)},
                 {"decode_tps_no_window_recent", rounded(figures.decode_tps_no_window_recent)},
                 {"decode_tps_in_window_recent", rounded(figures.decode_tps_in_window_recent)},
                 {"windows", figures.windows},
                 {"windows_while_busy", figures.windows_while_busy},
                 {"windows_on_side_lane", figures.windows_beside},
                 {"window_ms_last", rounded(part(figures.window_ms, &Spread::last))},
                 {"window_ms_p50", rounded(part(figures.window_ms, &Spread::p50))},
                 {"window_ms_p95", rounded(part(figures.window_ms, &Spread::p95))},
                 {"window_ms_max", rounded(part(figures.window_ms, &Spread::max))},
                 {"yielded_ms", std::llround(figures.yielded.count())},
                 {"busy_window_ms", std::llround(figures.busy_window.count())},
                 {"busy_yield_ms", std::llround(figures.busy_yield.count())},
                 {"turns_clean", figures.turns_clean},
                 {"turns_overlapped", figures.turns_overlapped},
                 {"turn_slowdown_ppm_p50", ppm(part(figures.turn_slowdown, &Spread::p50))},
                 {"turn_slowdown_ppm_p95", ppm(part(figures.turn_slowdown, &Spread::p95))},
                 {"turn_slowdown_ppm_max", ppm(part(figures.turn_slowdown, &Spread::max))}});
  return fields;
}

Json first_figures(sched::Pacing pacing) {
  Json fields = {{"step", 0},
                 {"steps", nullptr},
                 {"tokens_done", 0},
                 {"tokens_total", nullptr},
                 {"tokens_per_s", nullptr},
                 {"eta_s", nullptr},
                 {"train_loss", nullptr},
                 {"valid_loss_before", nullptr},
                 {"valid_loss", nullptr},
                 {"gate", nullptr}};
  fields.update(pacing_figures(pacing, {}));
  return fields;
}

void add_live_figures(Json& job, const engine::TrainingStatus& status) {
  Json& figures = job["giveway"];
  figures.update(pacing_figures(status.pacing, status.figures));
  if (status.tokens <= 0) return;
  const double total = figures.at("tokens_total");
  const double done = std::min(total, job.at("internal").at("tokens_at_start").get<double>() + status.tokens);
  const double rate = status.tokens / std::max(Seconds(status.figures.elapsed).count(), 1e-3);
  figures["tokens_done"] = std::llround(done);
  figures["tokens_per_s"] = rounded(rate);
  figures["eta_s"] = rounded((total - done) / rate);
}

}  // namespace giveway::jobs
