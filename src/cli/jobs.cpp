#include "cli/jobs.h"

#include "cli/cleanup.h"
#include "cli/listing.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::cli {
namespace {

using client::decimal;
using client::duration;
using client::field;
using client::job_path;
using client::kJobsPath;
using client::local_time;
using client::number_at;
using client::print_json;
using client::print_table;
using client::shown;
using client::Table;

/// All that decides a job's result, as the flags of `train` name it.
Table settings_of(const Json& job) {
  constexpr std::array<std::pair<const char*, const char*>, 22> kSettings = {
      {{"Training file", "training_file"},
       {"More files", "more_training_files"},
       {"Validation file", "validation_file"},
       {"Holdout", "holdout"},
       {"Held-out rows", "giveway.held_out_file"},
       {"Input", "columns.input"},
       {"Output", "columns.output"},
       {"Instruction", "instruction"},
       {"Parse special", "parse_special"},
       {"Method", "method.type"},
       {"Beta", "method.dpo.hyperparameters.beta"},
       {"Batch size", "hyperparameters.batch_size"},
       {"Learning rate", "learning_rate"},
       {"Multiplier", "hyperparameters.learning_rate_multiplier"},
       {"Schedule", "schedule"},
       {"Rank", "lora_config.rank"},
       {"Alpha", "lora_config.alpha"},
       {"Targets", "lora_config.targets"},
       {"Top layers", "lora_config.top_layers"},
       {"Max seq len", "max_seq_len"},
       {"Fit", "fit"},
       {"Seed", "seed"}}};
  std::string epochs = shown(job, "hyperparameters.n_epochs");
  if (epochs == "enough") epochs += fmt::format(" ({})", shown(job, "giveway.epochs"));
  Table table = {{"Epochs", epochs}};
  for (const auto& [name, path] : kSettings) {
    if (const Json& value = field(job, path); !value.empty() && value != false)
      table.push_back({name, shown(job, path)});
  }
  return table;
}

void print_job(const Json& job, const JobsOptions& options) {
  if (options.json) {
    print_json(job);
    return;
  }
  Table table = {{"Job", shown(job, "id")},
                 {"Status", shown(job, "status")},
                 {"Created", local_time(number_at(job, "created_at"))},
                 {"From", shown(job, "model")},
                 {"Adapter", shown(job, "fine_tuned_model")},
                 {"Progress", describe_progress(field(job, "giveway"))},
                 {"Pacing", describe_pacing(field(job, "giveway"))}};
  if (number_at(job, "giveway.valid_loss_before")) {
    table.push_back({"Validation", fmt::format("loss {} before, {} now", shown(job, "giveway.valid_loss_before"),
                                               shown(job, "giveway.valid_loss"))});
  }
  std::ranges::move(settings_of(job), std::back_inserter(table));
  if (!field(job, "giveway.summary").is_null()) table.push_back({"Outcome", shown(job, "giveway.summary")});
  if (const Json& promoted = field(job, "giveway.gate.promoted"); !promoted.is_null())
    table.push_back({promoted == true ? "Promoted" : "Not promoted", shown(job, "giveway.gate.reason")});
  if (const std::string error = client::error_message(job); !error.empty()) table.push_back({"Error", error});
  print_table(table);
}

std::vector<std::string> job_row(const Json& job) {
  return {shown(job, "id"),
          shown(job, "status"),
          local_time(number_at(job, "created_at")),
          shown(job, "giveway.step") + "/" + shown(job, "giveway.steps"),
          shown(job, "giveway.train_loss"),
          shown(job, "giveway.valid_loss"),
          shown(job, "fine_tuned_model")};
}

std::vector<std::string> event_row(const Json& event) {
  return {local_time(number_at(event, "created_at")), shown(event, "level"), shown(event, "message")};
}

std::vector<std::string> checkpoint_row(const Json& checkpoint) {
  return {
      shown(checkpoint, "step_number"), shown(checkpoint, "metrics.train_loss"),
      shown(checkpoint, "metrics.full_valid_loss"),
      shown(checkpoint, "fine_tuned_model_checkpoint") + (field(checkpoint, "deleted") == true ? " (deleted)" : "")};
}

}  // namespace

std::string describe_progress(const Json& figures) {
  std::string text = fmt::format("step {}/{}", shown(figures, "step"), shown(figures, "steps"));
  if (const auto loss = number_at(figures, "train_loss")) text += ", loss " + decimal(loss, 3);
  if (const auto rate = number_at(figures, "tokens_per_s")) text += ", " + decimal(rate, 0, " tok/s");
  if (const double most = number_at(figures, "eta_s").value_or(0); most > 0) {
    const std::string likely = duration(number_at(figures, "likely_eta_s").value_or(most));
    text += ", " + likely + " left";
    if (likely != duration(most)) text += " (at most " + duration(most) + ")";
  }
  return text;
}

void list_jobs(const client::Server& server, const JobsOptions& options) {
  print_listing(server,
                {.path = kJobsPath,
                 .header = {"JOB", "STATUS", "CREATED", "STEP", "LOSS", "HELD-OUT", "ADAPTER"},
                 .row = job_row,
                 .when_empty = "No jobs. Start one with: giveway train FILE",
                 .limit = static_cast<std::size_t>(options.limit)},
                options.json);
}

void show_job(const client::Server& server, const JobsOptions& options) {
  print_job(server.get(job_path(options.id)), options);
}

void pause_job(const client::Server& server, const JobsOptions& options) {
  print_job(server.post(job_path(options.id, "/pause")), options);
}

void resume_job(const client::Server& server, const JobsOptions& options) {
  print_job(server.post(job_path(options.id, "/resume")), options);
}

void cancel_job(const client::Server& server, const JobsOptions& options) {
  print_job(server.post(job_path(options.id, "/cancel")), options);
}

void pace_job(const client::Server& server, const JobsOptions& options) {
  const Json pacing = pacing_fields(options.pacing);
  if (pacing.empty()) refuse("Give the new pacing, as in --max-slowdown 10% or --share 25%.");
  print_job(server.post(job_path(options.id), pacing), options);
}

void delete_jobs(const client::Server& server, const JobsOptions& options) {
  delete_each(server, options.ids, [](const std::string& id) { return job_path(id); }, options.json);
}

void list_events(const client::Server& server, const JobsOptions& options) {
  print_listing(server,
                {.path = job_path(options.id, "/events"),
                 .header = {"TIME", "LEVEL", "MESSAGE"},
                 .row = event_row,
                 .when_empty = "No events yet.",
                 .limit = static_cast<std::size_t>(options.limit),
                 .reversed = true},
                options.json);
}

void list_checkpoints(const client::Server& server, const JobsOptions& options) {
  print_listing(server,
                {.path = job_path(options.id, "/checkpoints"),
                 .header = {"STEP", "LOSS", "VALIDATION LOSS", "MODEL"},
                 .row = checkpoint_row,
                 .when_empty = "No checkpoints yet.",
                 .limit = static_cast<std::size_t>(options.limit),
                 .reversed = true},
                options.json);
}

}  // namespace giveway::cli
