#include <algorithm>

#include "api/openai/job_objects.h"
#include "api/routes.h"
#include "base/error.h"
#include "base/strings.h"

namespace giveway::api {
namespace {

/// Prometheus' text format. Every sample has the model's name as a label, as in vLLM.
class Exposition {
 public:
  explicit Exposition(const std::string& model)
      : label_(fmt::format("model_name=\"{}\"",
                           replace_all(replace_all(replace_all(model, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n"))) {}

  void family(std::string_view name, std::string_view type, std::string_view help) {
    text_ += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  }

  template <typename Number>
  void sample(std::string_view name, Number value, std::string_view label = {}) {
    text_ += fmt::format("{}{{{}{}{}}} {}\n", name, label_, label.empty() ? "" : ",", label, value);
  }

  /// A name that ends in _total is a counter's.
  template <typename Number>
  void single(std::string_view name, Number value, std::string_view help) {
    family(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, value);
  }

  void histogram(const std::string& name, const engine::Histogram& values, std::string_view help) {
    family(name, "histogram", help);
    for (std::size_t i = 0; i < values.at_most.size(); ++i)
      sample(name + "_bucket", values.at_most[i], fmt::format("le=\"{}\"", engine::Histogram::kBoundsSeconds[i]));
    sample(name + "_bucket", values.count, "le=\"+Inf\"");
    sample(name + "_sum", values.sum.count());
    sample(name + "_count", values.count);
  }

  const std::string& text() const { return text_; }

 private:
  std::string label_;
  std::string text_;
};

void add_turns(const engine::Status& status, int pages, Exposition& out) {
  const engine::Totals& totals = status.totals;
  const auto waiting =
      std::ranges::count_if(status.turns, [](const engine::TurnStatus& each) { return each.turn.waiting(); });
  out.single("vllm:num_requests_running", std::ssize(status.turns) - waiting, "Turns that have a place.");
  out.single("vllm:num_requests_waiting", waiting, "Turns that wait for a place.");
  out.single("vllm:kv_cache_usage_perc", static_cast<double>(status.pages.held) / pages,
             "The share of pages that turns hold, from 0 to 1.");
  out.single("vllm:prompt_tokens_total", totals.prompt_tokens, "Prompt tokens, cached ones included.");
  out.single("vllm:generation_tokens_total", totals.generated_tokens, "Tokens of replies.");
  out.single("vllm:prefix_cache_queries_total", totals.prompt_tokens, "Prompt tokens looked for in the cache.");
  out.single("vllm:prefix_cache_hits_total", totals.cached_tokens, "Prompt tokens found in the cache.");
  out.single("vllm:num_preemptions_total", totals.paused_for_pages, "Times that a turn gave up its pages.");
  out.family("vllm:request_success_total", "counter",
             "Turns that have ended. A stop string or a client that left is an abort.");
  constexpr std::array kReasons = {"stop", "length", "abort", "error"};
  for (std::size_t i = 0; i < kReasons.size(); ++i)
    out.sample("vllm:request_success_total", totals.turns_by_finish[i],
               fmt::format("finished_reason=\"{}\"", kReasons[i]));
  out.histogram("vllm:request_queue_time_seconds", totals.queue_time, "From a turn's arrival to its first slice.");
  out.histogram("vllm:time_to_first_token_seconds", totals.first_token_time,
                "From a turn's arrival to its first token.");
  out.histogram("vllm:e2e_request_latency_seconds", totals.turn_time, "From a turn's arrival to its end.");
}

void add_slices(const sched::SliceFigures& slices, Exposition& out) {
  out.single("giveway:gave_way_total", slices.gave_way, "Times that a read gave way.");
  out.single("giveway:slices_total", slices.count, "Slices of reading and training.");
  out.single("giveway:slice_overruns_total", slices.overruns, "Slices that took more than twice --slice-ms.");
  out.single("giveway:slice_longest_seconds", Seconds(slices.longest).count(), "The longest slice.");
  out.family("giveway:device_seconds_total", "counter", "The device's time by the kind of work.");
  for (const auto& [work, time] :
       {std::pair("read", slices.read), {"decode", slices.decode}, {"train", slices.train}}) {
    out.sample("giveway:device_seconds_total", Seconds(time).count(), fmt::format("work=\"{}\"", work));
  }
}

void add_machine(const engine::MachineStatus& machine, Exposition& out) {
  out.family("giveway:threads", "gauge", "The threads that each kind of work may use now.");
  out.sample("giveway:threads", machine.serving_threads, "work=\"serving\"");
  out.sample("giveway:threads", machine.background_threads, "work=\"background\"");
  out.single("giveway:cores_wanted_by_others", machine.wanted_by_others, "The cores that other programs want.");
  out.single("giveway:standing_aside", machine.stands_aside ? 1 : 0,
             "Whether background work gives way to other programs.");
}

void add_disk(const catalog::DiskUse& use, Exposition& out) {
  out.family("giveway:disk_bytes", "gauge", "The state folder's size by the kind of content.");
  for (const auto& [kind, bytes] : use.by_kind())
    out.sample("giveway:disk_bytes", bytes, fmt::format("kind=\"{}\"", kind));
}

void add_side_tasks(const SideTasks& tasks, Exposition& out) {
  out.single("giveway:side_tasks_running", tasks.running.load(), "Dry runs, evaluations and merges in progress.");
  out.single("giveway:evaluations_total", tasks.evaluations.load(), "Evaluations that were finished.");
  out.single("giveway:merged_models_total", tasks.merged_models.load(), "Merged models whose weights were written.");
}

void add_job(const std::optional<jobs::Job>& job, Exposition& out) {
  out.single("giveway:job_running", job && job->status != jobs::Status::kPaused ? 1 : 0, "Whether a job is training.");
  if (!job) return;
  const Json figures = job_figures_object(*job);
  for (const auto& field : figures.items()) {
    if (!field.value().is_number()) continue;
    const std::string name = "giveway:job_" + field.key();
    out.family(name, "gauge", fmt::format("The running job's {}.", field.key()));
    out.sample(name, field.value().get<double>());
  }
}

}  // namespace

void add_metrics(http::Router& router, const Context& context) {
  router.add("GET", "/metrics", [&context](const std::shared_ptr<http::Exchange>& exchange) {
    const engine::Status status = context.engine.status(context.base);
    Exposition out(context.base.name());
    add_turns(status, context.base.limits().pages, out);
    add_slices(status.slices, out);
    add_machine(status.machine, out);
    add_disk(context.base.disk_use(), out);
    add_side_tasks(context.side_tasks, out);
    add_job(context.queue.current(), out);
    exchange->send({.type = "text/plain; version=0.0.4; charset=utf-8", .body = out.text()});
  });
}

}  // namespace giveway::api
