// The training routes of CambrianTech's llama.cpp fork, as a view of our jobs.
#include "api/llama/train_dir.h"
#include "api/llama/train_status.h"
#include "api/routes.h"
#include "api/wire.h"
#include "jobs/courtesy.h"
#include "jobs/prepare.h"

namespace giveway::api {
namespace {

using jobs::Fit;

constexpr sched::Pacing kUsualPacing{sched::Pacing::Kind::kShare, 250'000};
constexpr sched::Pacing kUnpaced{sched::Pacing::Kind::kShare, sched::kMillion - 1};

int read_window(const Context& context, const Fields& body) {
  const int most = context.workshop.model.config.context;
  return std::min(body.integer("window", 1, most).value_or(256), most - 1);
}

Fit read_fit(const Fields& body) {
  const std::optional<std::string> fit = body.one_of("fit", {"left", "middle"});
  return !fit ? Fit::kRefuse : *fit == "left" ? Fit::kKeepTail : Fit::kDropOldest;
}

const Json& read_examples(const Fields& body) {
  const Json* examples = body.array("examples");
  if (!examples || examples->empty()) body.reject("examples", "must be an array of at least one example");
  return *examples;
}

jobs::Settings read_settings(const Context& context, const Fields& body) {
  jobs::Settings::Direct direct{.out = in_train_dir(context.workshop, body, "out").filename(),
                                .held_out = body.number("val_split", 0, 0.99).value_or(0.1),
                                .windows = body.has("text"),
                                .parse_special = body.boolean("parse_special").value_or(false),
                                .memory_mib = body.integer("memory_budget_mib", 1)};
  for (const auto& field : body.json().items()) {
    const std::string& key = field.key();
    if (key == "chunk" || key == "recompute" || key == "exact" || key.starts_with("walk_"))
      direct.ignored.push_back(key);
  }
  const sched::Pacing pacing = jobs::read_pacing(body).value_or(kUsualPacing);
  return {.dpo = false,
          .epochs = body.integer("epochs", 1, 1000).value_or(1),
          .batch_size = 1,
          .learning_rate = body.number("lr", 1e-12, 1e30).value_or(1e-5),
          .schedule = jobs::Schedule::kConstant,
          .seed = body.wide_integer("seed").value_or(42),
          .rank = body.integer("rank", 1, jobs::kLargestRank).value_or(8),
          .alpha = body.number("alpha", jobs::kLeastAlpha, jobs::kLargestAlpha).value_or(16),
          .targets = jobs::read_targets(body, "targets").value_or(std::vector{formats::kQuery, formats::kValue}),
          .top_layers = body.integer("top_layers", 1),
          .max_seq_len = read_window(context, body) + 1,
          .fit = read_fit(body),
          .pacing = body.boolean("yield").value_or(true) ? pacing : kUnpaced,
          .direct = direct};
}

/// As JSONL, so that an example's line is its index plus one.
std::string rows_of(const Fields& body) {
  if (body.has("text") == body.has("examples")) body.reject("text", "or 'examples' is required, and not both");
  if (body.has("text")) return to_text({{"text", body.required_string("text")}});
  std::string rows;
  for (const Json& example : read_examples(body)) {
    if (!example.is_object()) body.reject("examples", "must hold only objects");
    rows += to_text(example) + "\n";
  }
  return rows;
}

Json start(const Context& context, const Fields& body) {
  const Errand errand(context.errands);
  static std::mutex starting;
  const std::scoped_lock lock(starting);
  const jobs::Workshop& workshop = context.workshop;
  jobs::Settings settings = read_settings(context, body);
  const std::string rows = rows_of(body);
  for (const Json& job : context.queue.unfinished()) {
    if (job.at("status") != "paused" || job.at("internal").contains("direct"))
      refuse("Training is busy: the job {} has not ended.", job.at("id").get<std::string>());
  }
  settings.training_file = workshop.store.add_file("examples.jsonl", "fine-tune", rows).at("id");
  try {
    // Only a refusal of this request tells the client that nothing started, so the examples are checked here.
    jobs::settle(workshop, settings);
    if (const auto obstacle =
            jobs::prepare(workshop, settings, jobs::Courtesy(workshop.engine, settings.pacing)).obstacle) {
      refuse("{} On /train the limit is 'window' plus one, and 'fit' is left or middle.", *obstacle);
    }
    context.queue.create(settings);
  } catch (const std::exception&) {
    workshop.store.remove_file(settings.training_file);
    throw;
  }
  return {{"ok", true}, {"status", train_status(context)}};
}

Json measure(const Context& context, const Fields& body) {
  const Errand errand(context.errands);
  const chat::Prompter& prompter = context.workshop.prompter;
  const int window = read_window(context, body);
  const jobs::Fitter fitter(prompter, window + 1, read_fit(body));
  Json examples = Json::array();
  for (const Json& example : read_examples(body)) {
    try {
      const jobs::Row row = jobs::read_row(example, prompter.chat_template().has_value());
      const jobs::Fitted fitted = fitter.fit(row);
      examples.push_back({{"index", examples.size()},
                          {"tokens_full", fitted.full_tokens},
                          {"tokens_min", fitter.least_tokens(row)},
                          {"tokens_trained", fitted.fitted_tokens},
                          {"fit", fitted.examples.empty()                     ? "skipped"
                                  : fitted.fitted_tokens < fitted.full_tokens ? "truncated"
                                                                              : "kept"}});
    } catch (const Error& error) {
      refuse("examples[{}]: {}", examples.size(), error.what());
    }
  }
  return {{"ok", true}, {"window", window}, {"examples", examples}};
}

Json running_job(const Context& context) {
  std::optional<Json> job = newest_direct_job(context);
  if (!job || jobs::has_ended(*job)) refuse("No training is running.");
  return std::move(*job);
}

Json cancel(const Context& context, const Fields&) {
  context.queue.cancel(running_job(context).at("id"));
  return {{"ok", true}};
}

template <bool Pause>
Json set_paused(const Context& context, const Fields& body) {
  const Json job = running_job(context);
  if (job.at("internal").at("direct").at("out") != body.required_string("out"))
    body.reject("out", "is not that of the training that is running");
  Pause ? context.queue.pause(job.at("id")) : context.queue.resume(job.at("id"));
  return {{"ok", true}, {"pause_requested", Pause}, {"paused", Pause}};
}

}  // namespace

void add_train(http::Router& router, const Context& context) {
  const auto add = [&](const char* path, Json (*answer)(const Context&, const Fields&)) {
    router.add("POST", path, json_route([&context, answer](const http::Request& request) {
                 try {
                   return answer(context, Fields(body_of(request)));
                 } catch (const Error& error) {
                   throw Error(Fault::kInvalid, error.what(), error.param());  // The client knows no other refusal.
                 }
               }));
  };
  add("/train", start);
  add("/train/measure", measure);
  add("/train/cancel", cancel);
  add("/train/pause", set_paused<true>);
  add("/train/resume", set_paused<false>);
  router.add("GET", "/train", json_route([&context](const http::Request&) { return train_status(context); }));
}

}  // namespace giveway::api
