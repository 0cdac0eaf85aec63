#include "bench/replay.h"

#include <algorithm>
#include <array>
#include <limits>

#include "bench/statistics.h"
#include "bench/trace.h"
#include "bench/traffic.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::bench {
namespace {

using client::decimal;
using client::duration;
using client::print_note;
using client::print_table;
using client::shown;
using client::Table;

struct Band {
  const char* name;
  int low;
  int high;
};

constexpr int kEndless = std::numeric_limits<int>::max();
constexpr std::array<Band, 5> kBands = {{{"under 256", 0, 256},
                                         {"256-1023", 256, 1024},
                                         {"1024-2047", 1024, 2048},
                                         {"2048 and more", 2048, kEndless},
                                         {"all", 0, kEndless}}};

TurnShape shape_of(const TraceRow& row, const ReplayOptions& options) {
  return {std::clamp(row.prompt_tokens, 1, options.max_prompt), std::clamp(row.reply_tokens, 1, options.max_reply)};
}

TurnShape mean_shape(const std::vector<TraceRow>& rows, const ReplayOptions& options) {
  std::size_t prompt_tokens = 0;
  std::size_t reply_tokens = 0;
  for (const TraceRow& row : rows) {
    const TurnShape shape = shape_of(row, options);
    prompt_tokens += shape.prompt_tokens;
    reply_tokens += shape.reply_tokens;
  }
  return {static_cast<int>(prompt_tokens / rows.size()), static_cast<int>(reply_tokens / rows.size())};
}

/// A run of rows, from a place that the seed chooses, with as much work as the load allows. Their arrivals keep their
/// pattern, and are stretched to give that load.
Plan plan_of(const std::vector<TraceRow>& rows, const Costs& costs, const ReplayOptions& options) {
  Random random(options.seed);
  const Millis budget = Seconds(options.seconds * options.load);
  const auto needed = static_cast<std::size_t>(budget / costs.of(mean_shape(rows, options)));
  const std::size_t first = rows.size() > 2 * needed ? random() % (rows.size() - 2 * needed) : 0;

  Plan plan;
  Millis work{};
  for (std::size_t i = first; i < rows.size() && work < budget; ++i) {
    TurnShape shape = shape_of(rows[i], options);
    shape.seed = random();
    plan.push_back({{rows[i].arrival - rows[first].arrival, shape}});
    work += costs.of(shape);
  }
  const double stretch = ratio(work.count() / options.load, plan.back().front().wait.count()).value_or(0);
  for (Caller& caller : plan) caller.front().wait *= stretch;
  return plan;
}

Json band_results(const Band& band, const std::vector<Timing>& turns) {
  Samples waits;
  Samples gaps;
  Samples totals;
  for (const Timing& turn : turns) {
    if (turn.prompt_tokens < band.low || turn.prompt_tokens >= band.high) continue;
    waits.push_back(turn.wait().count());
    totals.push_back(turn.total().count());
    if (const auto gap = turn.ms_per_token()) gaps.push_back(*gap);
  }
  return {{"prompt_tokens", band.name},
          {"first_token_ms", summarize(waits)},
          {"ms_per_token", summarize(gaps)},
          {"turn_ms", summarize(totals)}};
}

void print_bands(const Json& bands) {
  Table table = {{"PROMPT TOKENS", "TURNS", "FIRST TOKEN p50", "p95", "p99", "PER TOKEN p50", "WHOLE TURN p50", "p95"}};
  for (const Json& band : bands) {
    const auto ms = [&](std::string_view path) { return decimal(client::number_at(band, path), 0, " ms"); };
    table.push_back({shown(band, "prompt_tokens"), shown(band, "turn_ms.count"), ms("first_token_ms.p50"),
                     ms("first_token_ms.p95"), ms("first_token_ms.p99"), ms("ms_per_token.p50"), ms("turn_ms.p50"),
                     ms("turn_ms.p95")});
  }
  print_table(table);
}

}  // namespace

void replay(const client::Server& server, const ReplayOptions& options) {
  check_writable(options.json);
  const std::vector<TraceRow> rows = read_trace(options.trace);
  const Target target(server, options.model);
  const Plan plan = plan_of(rows, Costs(target, mean_shape(rows, options)), options);
  print_note(fmt::format("Replaying {} turns over {}", plan.size(), duration(Seconds(plan.back()[0].wait).count())));
  const std::vector<Timing> turns = play(target, plan);

  Json bands = Json::array();
  for (const Band& band : kBands) bands.push_back(band_results(band, turns));
  print_bands(bands);
  write_results(options, {{"url", server.url()}, {"model", target.model()}, {"load", options.load}, {"bands", bands}});
}

}  // namespace giveway::bench
