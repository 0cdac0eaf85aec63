#include "bench/slowdown.h"

#include <algorithm>
#include <thread>

#include "base/percent.h"
#include "bench/chart.h"
#include "bench/scratch_job.h"
#include "bench/workloads.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::bench {
namespace {

using client::decimal;
using client::Interrupt;
using client::number_at;
using client::percentage;
using client::print_note;
using client::print_table;
using client::shown;
using client::Table;
using client::Upload;

/// What a job did over some time.
struct Training {
  double tokens = 0;
  Seconds time{};

  std::optional<double> rate() const { return ratio(tokens, time.count()); }
};

/// One workload beside one job.
class Trial {
 public:
  Trial(const Target& target, const ScratchJob& job, const SlowdownOptions& options)
      : target_(target), job_(job), options_(options), length_(Seconds(options.seconds)) {}

  Json run(const Workload& workload, const Costs& costs) {
    Random random(options_.seed);
    job_.wait_until_training();
    // The idle rate is taken both before and after, so that the machine's drift cancels.
    stretch({}, length_ / 4, idle_);
    for (int pair = 0; pair < options_.pairs; ++pair) run_pair(workload.plan(costs, length_, random), pair % 2 == 0);
    const Json job = job_.fetch();
    job_.set_running(true);
    stretch({}, length_ / 4, idle_);
    return results(job, random);
  }

 private:
  /// Lasts at least `length`, since the quiet time after the last turn is part of the workload.
  std::vector<Timing> stretch(const Plan& plan, Millis length, Training& training) const {
    const double before = job_.tokens_done();
    const Instant start = now();
    std::vector<Timing> turns = play(target_, plan);
    std::this_thread::sleep_until(start + length);
    training.tokens += job_.tokens_done() - before;
    training.time += now() - start;
    return turns;
  }

  /// The stretch without training lies between the other two, so both are compared with a neighbour.
  void run_pair(const Plan& plan, bool control_first) {
    std::vector<Timing> with;
    std::vector<Timing> control;
    const auto run_side = [&](bool running) {
      job_.set_running(running);
      if (running) {
        // Callers that wait for their replies set their own pace, and leave no quiet time at the end.
        with = stretch(plan, plan.front().size() > 1 || plan.front().front().wait == Millis{} ? Millis(0) : length_,
                       busy_);
      } else {
        control = play(target_, plan);
      }
    };
    run_side(!control_first);
    job_.set_running(false);
    const std::vector<Timing> without = play(target_, plan);
    run_side(control_first);

    PairedTurns& turns = pairs_.emplace_back();
    for (std::size_t i = 0; i < with.size(); ++i) {
      turns.push_back({without[i].total().count(), with[i].total().count(), control[i].total().count()});
      lost_by_receipts_ += with[i].lost_to_training;
      time_with_ += with[i].total();
    }
  }

  Json results(const Json& job, Random& random) const {
    PairedTurns turns;
    for (const PairedTurns& pair : pairs_) turns.insert(turns.end(), pair.begin(), pair.end());
    const Interval mean = interval_of([](const PairedTurns& some) { return slowdown_ppm(some); }, pairs_, random);
    const Interval p95 = interval_of(p95_beyond_control_ppm, pairs_, random);
    return {{"mean_ppm", slowdown_ppm(turns)},
            {"mean_ppm_low", or_null(mean.low)},
            {"mean_ppm_high", or_null(mean.high)},
            {"turn_ppm", summarize(each_slowdown_ppm(turns, &PairedTurn::with))},
            {"control_mean_ppm", slowdown_ppm(turns, &PairedTurn::control)},
            {"control_turn_ppm", summarize(each_slowdown_ppm(turns, &PairedTurn::control))},
            {"p95_beyond_control_ppm", p95_beyond_control_ppm(turns)},
            {"p95_beyond_control_ppm_low", or_null(p95.low)},
            {"p95_beyond_control_ppm_high", or_null(p95.high)},
            {"p95_time_ppm", slowdown_of_p95_ppm(turns)},
            {"receipts_ppm", 1e6 * (lost_by_receipts_ / time_with_)},
            {"server_ppm", client::field(job, "giveway.slowdown_ppm_realized")},
            {"idle_tokens_per_s", or_null(idle_.rate())},
            {"tokens_per_s", or_null(busy_.rate())},
            {"training_keeps", or_null(ratio(busy_.rate(), idle_.rate()))},
            {"job", client::field(job, "giveway")}};
  }

  const Target& target_;
  const ScratchJob& job_;
  const SlowdownOptions& options_;
  Millis length_;
  Training idle_;
  Training busy_;
  std::vector<PairedTurns> pairs_;
  Millis lost_by_receipts_{};
  Millis time_with_{};
};

void print_trials(const Json& trials) {
  Table means = {
      {"WORKLOAD", "BOUND", "TURNS", "MEAN", "95% INTERVAL", "CONTROL", "RECEIPTS", "SERVER SAYS", "TRAINING KEEPS"}};
  Table tails = {{"WORKLOAD", "BOUND", "p95", "CONTROL", "BEYOND IT", "95% INTERVAL", "OF THE p95 TIME"}};
  for (const Json& trial : trials) {
    const auto at = [&](const std::string& path) { return percentage(number_at(trial, path)); };
    const auto interval = [&](const std::string& path) { return at(path + "_low") + " to " + at(path + "_high"); };
    means.push_back({shown(trial, "workload"), at("bound_ppm"), shown(trial, "turn_ppm.count"), at("mean_ppm"),
                     interval("mean_ppm"), at("control_mean_ppm"), at("receipts_ppm"), at("server_ppm"),
                     fmt::format("{} of {}", decimal(number_at(trial, "training_keeps"), 3),
                                 decimal(number_at(trial, "idle_tokens_per_s"), 0, " tok/s"))});
    tails.push_back({shown(trial, "workload"), at("bound_ppm"), at("turn_ppm.p95"), at("control_turn_ppm.p95"),
                     at("p95_beyond_control_ppm"), interval("p95_beyond_control_ppm"), at("p95_time_ppm")});
  }
  print_table(means);
  client::print_line();
  print_table(tails);
}

Chart chart_of_trials(const Target& target, const Json& trials) {
  Chart chart{
      .title = fmt::format("What training costs turns ({})", target.model()),
      .x_label = "Workload and bound",
      .y_label = "Slowdown, %",
      .series = {{"Client's mean, 95% interval"}, {"Client's p95 beyond the control"}, {"Server's figure"}, {"Bound"}}};
  for (const Json& trial : trials) {
    const auto percent = [&](std::string_view path) { return ratio(number_at(trial, path), 1e4); };
    const auto plot = [&](std::size_t series, std::string_view path, const Interval& range = {}) {
      const auto x = static_cast<double>(chart.categories.size());
      if (const auto y = percent(path)) chart.series[series].points.push_back({x, *y, range});
    };
    plot(0, "mean_ppm", {percent("mean_ppm_low"), percent("mean_ppm_high")});
    plot(1, "p95_beyond_control_ppm", {percent("p95_beyond_control_ppm_low"), percent("p95_beyond_control_ppm_high")});
    plot(2, "server_ppm");
    plot(3, "bound_ppm");
    chart.categories.push_back(fmt::format("{} {:g}%", shown(trial, "workload"), percent("bound_ppm").value_or(0)));
  }
  return chart;
}

}  // namespace

void slowdown(const client::Server& server, const SlowdownOptions& options) {
  check_writable(options.json);
  check_writable(options.svg);
  std::vector<Workload> workloads(options.workloads.size());
  std::ranges::transform(options.workloads, workloads.begin(), find_workload);
  std::vector<int> bounds(options.bounds.size());
  std::ranges::transform(options.bounds, bounds.begin(),
                         [](const std::string& bound) { return parse_percent_ppm("--bound", bound); });

  const Target target(server, options.model);
  const Interrupt interrupt;
  Random random(options.seed);
  const Upload rows = options.file ? Upload(server, *options.file) : upload_made_up_rows(server, random);
  Json trials = Json::array();
  for (const Workload& workload : workloads) {
    const Costs costs(target, workload.typical);
    for (const int bound : bounds) {
      print_note(fmt::format("Measuring {} at a bound of {}", workload.name, percentage(bound)));
      const ScratchJob job(server, rows, bound, interrupt);
      Json trial = {{"workload", workload.name}, {"bound_ppm", bound}};
      trial.update(Trial(target, job, options).run(workload, costs));
      trials.push_back(std::move(trial));
    }
  }
  print_trials(trials);
  write_results(options, {{"url", server.url()}, {"model", target.model()}, {"trials", trials}});
  if (options.svg) write_file(*options.svg, to_svg(chart_of_trials(target, trials)));
}

}  // namespace giveway::bench
