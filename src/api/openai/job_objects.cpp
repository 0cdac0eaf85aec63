#include "api/openai/job_objects.h"

#include <cmath>

namespace giveway::api {
namespace {

Json pacing_fields(sched::Pacing pacing) {
  const bool share = pacing.kind == sched::Pacing::Kind::kShare;
  return {{"max_slowdown_ppm", share ? Json() : Json(pacing.ppm)}, {"share_ppm", share ? Json(pacing.ppm) : Json()}};
}

Json losses_object(const eval::Losses& losses) {
  return {{"rows", losses.rows}, {"loss_current", losses.current}, {"loss_new", losses.candidate}};
}

Json check_object(const eval::Verdict::Check& check) {
  Json object = losses_object(check.losses);
  object.update({{"margin", check.margin}, {"loss_limit", check.limit()}});
  return object;
}

Json error_object(const jobs::JobError& error) {
  return {{"code", error.bad_input ? "invalid_training_job" : "server_error"},
          {"message", error.message},
          {"param", nullptr}};
}

Json hyperparameters_object(const jobs::Settings& settings) {
  return {{"n_epochs", settings.epochs ? Json(*settings.epochs) : Json("enough")},
          {"batch_size", settings.batch_size},
          {"learning_rate_multiplier", settings.multiplier}};
}

Json method_object(const jobs::Settings& settings) {
  Json hyperparameters = hyperparameters_object(settings);
  if (const auto* dpo = std::get_if<train::Dpo>(&settings.objective)) hyperparameters["beta"] = dpo->beta;
  const char* type = train::name_of(settings.objective);
  return {{"type", type}, {type, {{"hyperparameters", hyperparameters}}}};
}

Json lora_object(const adapters::LoraConfig& lora) {
  return {{"rank", lora.rank},
          {"alpha", lora.alpha},
          {"targets", formats::peft_names(lora.targets)},
          {"top_layers", or_null(lora.top_layers)}};
}

Json columns_object(const data::Columns& columns) {
  return columns.chosen() ? Json({{"input", columns.input}, {"output", or_null(columns.output)}}) : Json();
}

Json estimated_finish(const jobs::Job& job) {
  if (job.status != jobs::Status::kRunning || !job.progress.likely_eta_s) return nullptr;
  return unix_seconds() + static_cast<std::int64_t>(*job.progress.likely_eta_s);
}

Json lengths_object(const data::LengthSpread& lengths) {
  return {{"min", lengths.min}, {"p50", lengths.p50}, {"p95", lengths.p95}, {"max", lengths.max}};
}

Json sample_object(const data::ShownRow& row) {
  Json parts = Json::array();
  for (const data::ShownRow::Span& span : row.spans)
    parts.push_back({{"text", span.text}, {"trained", span.trained}, {"sequence", span.sequence}});
  return {{"line", row.line}, {"sequences", row.sequences}, {"parts", parts}};
}

Json validation_object(const data::FileReport& file) {
  return {{"rows", file.rows},
          {"tokens", file.tokens},
          {"trained_tokens", file.trained_tokens},
          {"rows_too_long", file.too_long.count}};
}

std::uint64_t mib_above(std::uint64_t bytes) { return (bytes >> 20) + 1; }

}  // namespace

Json verdict_object(const eval::Verdict& verdict) {
  const auto& pairing = verdict.pairing;
  Json object = {
      {"to", verdict.to},
      {"against", or_null(verdict.against)},
      {"held_out", verdict.held_out ? losses_object(*verdict.held_out) : Json()},
      {"check", verdict.check ? check_object(*verdict.check) : Json()},
      {"pairing", pairing ? Json({{"held_out", pairing->held_out}, {"training", pairing->training}}) : Json()},
      {"passed", verdict.passed},
      {"reason", verdict.reason}};
  if (verdict.promoted) object["promoted"] = *verdict.promoted;
  return object;
}

Json job_object(const jobs::Job& job) {
  const jobs::Settings& settings = job.settings;
  Json object = {{"id", job.id},
                 {"object", "fine_tuning.job"},
                 {"created_at", job.created_at},
                 {"model", job.model},
                 {"status", jobs::name_of(job.status)},
                 {"error", job.error ? error_object(*job.error) : Json()},
                 {"fine_tuned_model", or_null(job.adapter)},
                 {"finished_at", or_null(job.finished_at)},
                 {"estimated_finish", estimated_finish(job)},
                 {"organization_id", "local"},
                 {"result_files", job.result_file ? Json::array({*job.result_file}) : Json::array()},
                 {"trained_tokens", job.status == jobs::Status::kSucceeded ? Json(job.progress.tokens_done) : Json()},
                 {"metadata", job.metadata},
                 {"training_file", settings.training_file},
                 {"validation_file", or_null(settings.validation_file)},
                 {"more_training_files", settings.more_training_files},
                 {"holdout", or_null(settings.holdout)},
                 {"columns", columns_object(settings.rows.columns)},
                 {"instruction", or_null(settings.rows.instruction)},
                 {"parse_special", settings.parse_special},
                 {"suffix", or_null(settings.suffix)},
                 {"hyperparameters", hyperparameters_object(settings)},
                 {"method", method_object(settings)},
                 {"seed", settings.seed},
                 {"shuffle", settings.shuffle},
                 {"learning_rate", settings.learning_rate},
                 {"schedule", jobs::kScheduleNames[static_cast<std::size_t>(settings.schedule)]},
                 {"lora_config", lora_object(settings.lora)},
                 {"max_seq_len", settings.max_seq_len},
                 {"fit", data::name_of(settings.fit)},
                 {"promote_to", or_null(settings.promote_to)},
                 {"check_file", or_null(settings.check_file)},
                 {"check_margin", settings.check_margin}};
  object.update(pacing_fields(settings.pacing));
  object["giveway"] = job_figures_object(job);
  return object;
}

Json job_figures_object(const jobs::Job& job) {
  Json object = jobs::named_figures(job.progress);
  object["held_out_file"] = or_null(job.held_out_file);
  object["follows_server_bound"] = job.settings.follows_server_bound;
  object["summary"] = or_null(job.summary);
  object["gate"] = job.verdict ? verdict_object(*job.verdict) : Json();
  object.update(pacing_object(job.settings.pacing, job.pacing_figures));
  return object;
}

Json pacing_object(sched::Pacing pacing, const jobs::PacingFigures& figures) {
  Json object = pacing_fields(pacing);
  object.update(jobs::named_figures(figures));
  return object;
}

Json event_object(const jobs::Event& event) {
  const auto* step = std::get_if<jobs::StepMetrics>(&event.data);
  Json data = Json::object();
  if (step)
    data = {{"step", step->step},
            {"total_steps", step->total_steps},
            {"train_loss", step->train_loss},
            {"learning_rate", step->learning_rate}};
  if (const auto* verdict = std::get_if<eval::Verdict>(&event.data)) data = verdict_object(*verdict);
  return {{"id", event.id},
          {"object", "fine_tuning.job.event"},
          {"created_at", event.created_at},
          {"level", jobs::kLevelNames[static_cast<std::size_t>(event.level)]},
          {"message", event.message},
          {"type", step ? "metrics" : "message"},
          {"data", data}};
}

Json checkpoint_object(const jobs::Checkpoint& checkpoint, bool deleted) {
  const Json metrics = {{"step", checkpoint.step},
                        {"train_loss", checkpoint.train_loss},
                        {"valid_loss", or_null(checkpoint.valid_loss)},
                        {"full_valid_loss", or_null(checkpoint.valid_loss)},
                        {"epoch", checkpoint.epoch},
                        {"seconds", checkpoint.seconds}};
  return {{"id", checkpoint.id},
          {"object", "fine_tuning.job.checkpoint"},
          {"created_at", checkpoint.created_at},
          {"fine_tuning_job_id", checkpoint.job},
          {"fine_tuned_model_checkpoint", checkpoint.adapter},
          {"step_number", checkpoint.step},
          {"metrics", metrics},
          {"deleted", deleted}};
}

Json dry_run_object(const jobs::DryRun& report) {
  const data::FileReport& file = report.training;
  const std::optional<std::string>& obstacle = report.findings.obstacle;
  std::vector<std::string> warnings = report.findings.warnings;
  if (obstacle) warnings.push_back("The job would fail. " + *obstacle);
  return {{"object", "fine_tuning.report"},
          {"method", train::name_of(report.settings.objective)},
          {"would_train", !obstacle},
          {"rows", file.rows},
          {"rows_kept", file.rows - file.truncated - file.skipped},
          {"rows_truncated", file.truncated},
          {"rows_skipped", file.skipped},
          {"rows_too_long", file.too_long.count},
          {"too_long_lines", file.too_long.first},
          {"fit", data::name_of(report.settings.fit)},
          {"max_seq_len", report.settings.max_seq_len},
          {"tokens", file.tokens},
          {"trained_tokens", file.trained_tokens},
          {"row_tokens", file.lengths ? lengths_object(*file.lengths) : Json()},
          {"epochs", report.epochs},
          {"stops_when_enough", !report.settings.epochs},
          {"steps", report.steps},
          {"memory_mib", mib_above(report.memory_bytes)},
          {"disk_mib", mib_above(report.disk_bytes)},
          {"disk_peak_mib", mib_above(report.peak_disk_bytes)},
          {"expected_s", std::ceil(report.expected.count())},
          {"likely_s", std::ceil(report.likely.count())},
          {"warnings", warnings},
          {"sample", file.first_row ? sample_object(*file.first_row) : Json()},
          {"validation", report.validation ? validation_object(*report.validation) : Json()}};
}

}  // namespace giveway::api
