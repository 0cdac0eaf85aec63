#include "api/llama/train_status.h"

#include "jobs/figures.h"

namespace giveway::api {
namespace {

std::string state_of(const Json& job) {
  if (job.at("status") == "succeeded") return "done";
  if (job.at("status") == "failed") return "error";
  if (job.at("status") == "cancelled") return "cancelled";
  return job.at("giveway").at("steps").is_null() ? "preparing" : "running";
}

Json epochs_of(const Context& context, const Json& job, int epochs) {
  Json list = Json::array();
  for (const Json& checkpoint : context.workshop.store.database().list(
           store::Table::kCheckpoints, {.owner = job.at("id"), .newest_first = false})) {
    const Json& metrics = checkpoint.at("metrics");
    const double seconds = metrics.at("seconds");
    list.push_back(
        {{"epoch", metrics.at("epoch").get<int>() - 1},
         {"train_loss", metrics.at("train_loss")},
         {"eval_loss", metrics.at("valid_loss")},
         {"seconds", seconds},
         {"train_tok_s", job.at("giveway").at("tokens_total").get<double>() / epochs / std::max(seconds, 1e-3)}});
  }
  return list;
}

void add_progress(const Context& context, const Json& job, const jobs::Settings& settings, Json& status) {
  const Json& data = job.at("internal").at("data");
  const Json epochs = epochs_of(context, job, settings.epochs);
  const std::int64_t per_epoch = job.at("giveway").at("steps").get<std::int64_t>() / settings.epochs;
  const std::int64_t epochs_before = std::min<std::int64_t>(std::ssize(epochs), settings.epochs - 1);
  status.update(
      {{"batch", std::clamp<std::int64_t>(job.at("giveway").at("step").get<std::int64_t>() - epochs_before * per_epoch,
                                          0, per_epoch)},
       {"batch_max", per_epoch},
       {"examples", data.at("examples")},
       {"examples_truncated", data.at("truncated")},
       {"examples_skipped", data.at("skipped").size()},
       {"skipped_indices", data.at("skipped")},
       {"trainable_tokens", data.at("trained_tokens")},
       {"eval_trainable_tokens", data.at("validation_trained_tokens")},
       {"graph_mib", data.at("memory_mib")},
       {"epochs", epochs}});
}

}  // namespace

std::optional<Json> newest_direct_job(const Context& context) {
  store::Query page{.limit = 16};
  for (std::vector<Json> jobs; !(jobs = context.queue.list(page)).empty(); page.after = jobs.back().at("id")) {
    const auto found =
        std::ranges::find_if(jobs, [](const Json& job) { return job.at("internal").contains("direct"); });
    if (found != jobs.end()) return std::optional<Json>(std::in_place, *found);
  }
  return std::nullopt;
}

Json train_status(const Context& context) {
  const int layers = context.workshop.model.config.layers;
  Json status = {{"state", "idle"},          {"out", nullptr},  {"adapter", nullptr},           {"error", nullptr},
                 {"pause_requested", false}, {"paused", false}, {"waiting_for_serving", false}, {"n_layer", layers},
                 {"context_mib", 0}};  // Training has no context of its own.
  for (const char* key : {"batch", "batch_max", "examples", "examples_truncated", "examples_skipped", "window", "chunk",
                          "layers_adapted", "trainable_tokens", "eval_trainable_tokens", "graph_mib"}) {
    status[key] = 0;
  }
  for (const char* key : {"skipped_indices", "epochs", "ignored"}) status[key] = Json::array();
  const Json no_figures = jobs::pacing_figures(context.workshop.pacing, {});
  status.update(no_figures);

  const std::optional<Json> job = newest_direct_job(context);
  if (!job) return status;
  const jobs::Settings settings = jobs::settings_of(*job);
  const jobs::Settings::Direct direct = settings.direct.value_or(jobs::Settings::Direct());
  const bool paused = job->at("status") == "paused";
  const int window = settings.max_seq_len.value_or(1) - 1;
  status.update({{"state", state_of(*job)},
                 {"out", direct.out},
                 {"pause_requested", paused},
                 {"paused", paused},
                 {"waiting_for_serving",
                  job->at("status") == "running" && context.workshop.engine.training_status().waiting_for_serving},
                 {"window", window},
                 {"chunk", window},
                 {"layers_adapted", std::min(layers, settings.top_layers.value_or(layers))},
                 {"ignored", direct.ignored}});
  if (job->at("status") == "succeeded")
    status["adapter"] = (context.workshop.train_dir.value_or("") / direct.out).string();
  if (job->at("status") == "failed") status["error"] = job->at("error").at("message");
  if (job->at("internal").contains("data")) add_progress(context, *job, settings, status);
  for (const auto& field : no_figures.items()) status[field.key()] = job->at("giveway").at(field.key());
  return status;
}

}  // namespace giveway::api
