#include "bench/give_way.h"

#include "bench/chart.h"
#include "bench/give_way_rounds.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::bench {
namespace {

using client::decimal;
using client::field;
using client::number_at;
using client::print_table;
using client::shown;
using client::Table;

/// The samples, over the median of the usual ones.
Json relative(Samples samples, const Samples& usual) {
  const std::optional<double> unit = median(usual);
  if (!unit) return summarize({});
  for (double& sample : samples) sample /= *unit;
  return summarize(samples);
}

Json probe_results(const std::vector<Probe>& probes, const Samples& idle_waits) {
  Samples waits;
  Json each = Json::array();
  int receipts = 0;
  int late = 0;
  for (const auto& [delay, timing] : probes) {
    waits.push_back(timing.wait().count());
    each.push_back({{"delay_ms", delay.count()},
                    {"first_token_ms", waits.back()},
                    {"boundaries_missed", or_null(timing.boundaries_missed)}});
    if (timing.boundaries_missed) ++receipts;
    if (timing.boundaries_missed > 0) ++late;
  }
  return {{"over_idle", relative(waits, idle_waits)}, {"receipts", receipts}, {"late", late}, {"each", each}};
}

Json results_of(const Target& target, const GiveWaySamples& samples) {
  const GiveWaySamples::Stream& usual = samples.usual_stream;
  const GiveWaySamples::Stream& in_read = samples.stream_in_read;
  Json flood;
  if (samples.flood) {
    flood = {{"over_alone", or_null(ratio(samples.flood->read, median(samples.reads_alone)))},
             {"in_time", samples.flood->in_time}};
  }
  return {{"url", target.server().url()},
          {"model", target.model()},
          {"read_tokens", samples.read_tokens},
          {"idle_first_token_ms", summarize(samples.idle_waits)},
          {"read_alone_ms", summarize(samples.reads_alone)},
          {"short", probe_results(samples.probes, samples.idle_waits)},
          {"short_beside_stream", probe_results(samples.probes_beside_stream, samples.idle_waits)},
          {"gave_way_once_over_alone", relative(samples.reads_probed_once, samples.reads_alone)},
          {"usual_gap_ms", summarize(usual.gaps)},
          {"gap_over_usual", relative(in_read.gaps, usual.gaps)},
          {"rate_over_usual", relative(in_read.rates, usual.rates)},
          {"restart_over_usual", relative(in_read.restarts, usual.restarts)},
          {"next_turn_over_read", relative(samples.next_turn_waits, samples.reads_alone)},
          {"flood", flood}};
}

void print_results(const Json& results) {
  const auto times = [&](const std::string& path, int places = 2) {
    return decimal(number_at(results, path), places, "x");
  };
  const auto spread = [&](const std::string& path) {
    return fmt::format("median {}, worst {}", times(path + ".p50"), times(path + ".max"));
  };
  const auto both = [&](const std::string& key) {
    return number_at(results, "short." + key).value_or(0) +
           number_at(results, "short_beside_stream." + key).value_or(0);
  };
  Table table = {
      {"First token on an idle server", decimal(number_at(results, "idle_first_token_ms.p50"), 1, " ms")},
      {fmt::format("A read of {} tokens alone", shown(results, "read_tokens")),
       decimal(number_at(results, "read_alone_ms.p50"), 0, " ms")},
      {"A short request's first token in the read, over idle", spread("short.over_idle")},
      {"The same with a stream decoding", spread("short_beside_stream.over_idle")},
      {"Late, by their receipts", both("receipts") > 0 ? fmt::format("{} of {}", both("late"), both("receipts")) : "-"},
      {"A read that gave way once, over its time alone", times("gave_way_once_over_alone.p50")},
      {"The stream's usual gap", decimal(number_at(results, "usual_gap_ms.p50"), 1, " ms")},
      {"Its gap in the read, over that",
       fmt::format("p99 {}, worst {}", times("gap_over_usual.p99"), times("gap_over_usual.max"))},
      {"Its first token on a restart in the read, over usual", spread("restart_over_usual")},
      {"Its rate in the read, over usual", times("rate_over_usual.p50", 3)},
      {"The next turn's first token, over the cold read", times("next_turn_over_read.p50", 3)},
  };
  if (!field(results, "flood").is_null()) {
    const bool in_time = field(results, "flood.in_time") == true;
    table.push_back({"The read under a flood, over its time alone",
                     times("flood.over_alone") + (in_time ? "" : ", only after the flood was called off")});
  }
  print_table(table);
}

Chart chart_of(const Target& target, const GiveWaySamples& samples) {
  const auto series = [&](const char* name, const std::vector<Probe>& probes) {
    Series dots{.name = name};
    for (const auto& [delay, timing] : probes) {
      const std::optional<double> over_idle = ratio(timing.wait().count(), median(samples.idle_waits));
      if (over_idle) dots.points.push_back({.x = Seconds(delay).count(), .y = *over_idle});
    }
    return dots;
  };
  return {
      .title = fmt::format("A one-line request sent into a {}-token read ({})", samples.read_tokens, target.model()),
      .x_label = "Seconds into the read",
      .y_label = "First token, over an idle server's",
      .series = {series("Nothing else running", samples.probes),
                 series("With a stream decoding", samples.probes_beside_stream)}};
}

}  // namespace

void give_way(const client::Server& server, const GiveWayOptions& options) {
  check_writable(options.json);
  check_writable(options.svg);
  const Target target(server, options.model);
  const GiveWaySamples samples = measure_give_way(target, options);
  const Json results = results_of(target, samples);
  print_results(results);
  write_results(options, results);
  if (options.svg) write_file(*options.svg, to_svg(chart_of(target, samples)));
}

}  // namespace giveway::bench
