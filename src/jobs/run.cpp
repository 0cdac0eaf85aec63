#include "jobs/run.h"

#include <numeric>
#include <random>

#include "base/error.h"
#include "jobs/courtesy.h"
#include "jobs/figures.h"
#include "jobs/gate.h"
#include "jobs/results.h"

namespace giveway::jobs {
namespace {

using store::Table;

/// With the time that the write takes, a crash loses under 30 s.
constexpr Seconds kSaveEvery{25};

std::string full_name(const model::Model& model, const Settings& settings, const std::string& id) {
  return fmt::format("ft:{}:{}:{}", Path(model.name).filename().string(), settings.suffix.value_or(""),
                     id.substr(id.size() - 8));
}

}  // namespace

Run::Run(const Workshop& workshop, Ledger& ledger, const Json& job, std::function<bool()> must_leave)
    : workshop_(workshop),
      ledger_(ledger),
      id_(job.at("id")),
      must_leave_(std::move(must_leave)),
      settings_(settings_of(job)),
      name_(full_name(workshop.model, settings_, id_)),
      data_(read_data()),
      steps_(settings_.epochs * data_.steps_per_epoch) {}

Data Run::read_data() {
  Data data = prepare(workshop_, settings_, [this, pause = courtesy()] {
    leave_if_asked();
    pause();
  });
  if (data.obstacle) refuse("{}", *data.obstacle);
  // The server may have less memory than when the job was made.
  const auto longest = [](const Prepared& file) { return file.lengths.empty() ? 2 : std::ranges::max(file.lengths); };
  const int tokens = std::max(longest(data.training), data.validation ? longest(*data.validation) : 2);
  check_room(workshop_, settings_, std::min(settings_.max_seq_len.value_or(0), tokens));
  return data;
}

Run::Result Run::finish() {
  const formats::AdapterFile file = train_to_the_end();
  leave_if_asked();
  write_direct_copy(file);
  workshop_.adapters.add(name_, {"job", settings_.suffix}, file, courtesy());
  try {
    const Json verdict = settings_.promote_to ? pass_gate() : Json();
    return {name_, write_results(workshop_.store, id_), verdict};
  } catch (const std::exception&) {
    // Only a job that succeeds leaves an adapter. This one is made again from the checkpoint if the job goes on.
    if (workshop_.adapters.stable_names().pointing_to(name_).empty()) workshop_.adapters.remove(name_);
    throw;
  }
}

/// The verdict is stored before it is acted on, so that a job that is cut off then does not judge itself.
Json Run::pass_gate() {
  if (Json stored = ledger_.get(id_).at("giveway").value("gate", Json()); !stored.is_null()) return stored;
  Json verdict = judge_adapter(workshop_, settings_, data_, name_, [this](model::Stages& stages, double tokens) {
    leave_if_asked();
    runner()(stages, tokens);
  });
  ledger_.change(id_, [&](Json& job) { job["giveway"]["gate"] = verdict; });
  return verdict;
}

train::Runner Run::runner() const {
  return [this](model::Stages& stages, double tokens) {
    try {
      workshop_.engine.train(stages, tokens);
    } catch (const engine::Interrupted&) {
      // An update that stopped halfway could not be saved, and a save is what an interrupted job still has to do.
      if (stages.current().kind != model::kUpdate && stages.current().kind != model::kMove) throw;
      workshop_.engine.evaluate(stages, settings_.pacing);
    }
  };
}

formats::AdapterFile Run::train_to_the_end() {
  const model::Model& model = workshop_.model;
  const auto weights = train::new_adapter(model, workshop_.shape_for(settings_), settings_.seed);
  model::AdapterSet origin;
  if (settings_.from)
    weights->upload(origin.emplace_back(workshop_.adapters.load(*settings_.from)).adapter->download());
  std::optional<train::Preference> preference;
  if (settings_.dpo.value_or(false)) preference = {settings_.beta, origin};
  train::Trainer trainer(model, weights, preference, workshop_.memory_for(settings_), runner());
  start(trainer);
  try {
    while (true) {
      if (step_ > 0 && step_ % data_.steps_per_epoch == 0) end_epoch(trainer);
      if (step_ == steps_) break;
      leave_if_asked();
      take_step(trainer);
      if (stepped_at_ - saved_at_ >= kSaveEvery) save(trainer);
    }
  } catch (const engine::Interrupted&) {
    if (!has_ended(ledger_.get(id_))) save(trainer);  // Only the step in flight is lost.
    throw;
  }
  return weights->to_file(model, point_.optimizer.weights);
}

void Run::start(train::Trainer& trainer) {
  const auto damaged = [this] {
    ledger_.note(id_, "warn", "A checkpoint is damaged, so the job goes back to before it.");
  };
  if (std::optional<ResumePoint> saved = read_resume_file(workshop_.store.resume_path(id_), damaged)) {
    point_ = std::move(*saved);
    trainer.restore(point_.optimizer);
    step_ = point_.optimizer.steps;
    if (step_ > steps_)
      refuse("The job was saved at step {}, and with this model its file gives only {}.", step_, steps_);
  }
  const Prepared& file = data_.training;
  std::int64_t tokens = step_ / data_.steps_per_epoch * file.examples.tokens();
  for (std::int64_t step = step_ - step_ % data_.steps_per_epoch; step < step_; ++step) {
    for (const std::uint32_t row : rows_of(step)) tokens += file.examples.tokens(row);
  }
  const Json job = ledger_.change(id_, [&](Json& stored) {
    if (stored["status"] == "validating_files") stored["status"] = "running";
    stored["giveway"].update({{"step", step_},
                              {"steps", steps_},
                              {"tokens_done", tokens},
                              {"tokens_total", settings_.epochs * file.examples.tokens()}});
    stored["internal"]["tokens_at_start"] = tokens;
    stored["internal"]["data"] = {
        {"examples", file.examples.size() + (data_.validation ? data_.validation->examples.size() : 0)},
        {"truncated", file.truncated},
        {"skipped", settings_.direct ? Json(file.skipped) : Json::array()},
        {"trained_tokens", file.examples.trained_tokens()},
        {"validation_trained_tokens", data_.validation ? data_.validation->examples.trained_tokens() : 0},
        {"memory_mib", (data_.memory_bytes >> 20) + 1}};
  });
  if (step_ > 0) return ledger_.note(id_, "info", fmt::format("Going on from step {} of {}.", step_, steps_));
  for (const std::string& warning : data_.warnings) ledger_.note(id_, "warn", warning);
  ledger_.note(id_, "info",
               fmt::format("Training on {} rows of {} tokens in all, in {} steps.", file.examples.size(),
                           file.examples.tokens(), steps_));
  if (!job.at("giveway").at("valid_loss_before").is_null()) return;
  if (const std::optional<double> loss = validate(trainer)) {
    ledger_.change(id_, [&](Json& stored) { stored["giveway"]["valid_loss_before"] = *loss; });
    ledger_.note(id_, "info", fmt::format("The validation loss before training is {:.4f}.", *loss));
  }
}

void Run::take_step(train::Trainer& trainer) {
  std::vector<train::Example> batch;
  for (const std::uint32_t row : rows_of(step_)) batch.push_back(data_.training.examples.at(row));
  const double rate = settings_.rate_at(step_, steps_);
  const Millis began = workshop_.engine.training_status().figures.elapsed;
  const train::Loss loss = trainer.step(batch, rate);
  const engine::TrainingStatus status = workshop_.engine.training_status();
  stepped_at_ = status.figures.elapsed;
  if (step_++ % data_.steps_per_epoch == 0) point_.epoch_loss = {}, point_.epoch_seconds = 0;
  point_.epoch_loss += loss;
  point_.epoch_seconds += Seconds(stepped_at_ - began).count();
  ledger_.note_step(id_, fmt::format("Step {}/{}: training loss={:.4f}", step_, steps_, loss.mean()),
                    {{"step", step_}, {"total_steps", steps_}, {"train_loss", loss.mean()}, {"learning_rate", rate}});
  ledger_.change(id_, [&](Json& job) {
    if (!has_ended(job)) add_live_figures(job, status);  // A request may just have cancelled it.
    job["giveway"].update({{"step", step_}, {"train_loss", loss.mean()}});
  });
}

void Run::end_epoch(train::Trainer& trainer) {
  save(trainer);  // The job's adapter is made of what was saved last.
  const std::string id = fmt::format("ftckpt-{}-{}", id_.substr(id_.find('-') + 1), step_);
  if (workshop_.store.database().get(Table::kCheckpoints, id)) return;  // From before a restart.
  if (!settings_.round.is_null()) return;
  const std::optional<double> loss = validate(trainer);
  const std::string name = fmt::format("{}:ckpt-step-{}", name_, step_);
  workshop_.adapters.add(name, {"checkpoint", {}}, trainer.weights().to_file(workshop_.model, point_.optimizer.weights),
                         courtesy());
  ledger_.change(id_, [&](Json& job) { job["giveway"]["valid_loss"] = or_null(loss); });
  const Json metrics = {{"step", step_},
                        {"train_loss", point_.epoch_loss.mean()},
                        {"valid_loss", or_null(loss)},
                        {"full_valid_loss", or_null(loss)},
                        {"epoch", step_ / data_.steps_per_epoch},
                        {"seconds", point_.epoch_seconds}};
  const Json checkpoint = {{"id", id},
                           {"object", "fine_tuning.job.checkpoint"},
                           {"created_at", unix_seconds()},
                           {"fine_tuning_job_id", id_},
                           {"fine_tuned_model_checkpoint", name},
                           {"step_number", step_},
                           {"metrics", metrics}};
  workshop_.store.database().put(Table::kCheckpoints, checkpoint, id_);
  ledger_.note(id_, "info",
               fmt::format("Epoch {} of {} ended{}, with the checkpoint {}.", step_ / data_.steps_per_epoch,
                           settings_.epochs, loss ? fmt::format(" at a validation loss of {:.4f}", *loss) : "", name));
}

void Run::save(train::Trainer& trainer) {
  if (point_.optimizer.steps == step_) return;
  trainer.save(point_.optimizer);
  write_resume_file(workshop_.store.resume_path(id_), point_, courtesy());
  saved_at_ = stepped_at_;
}

std::optional<double> Run::validate(train::Trainer& trainer) const {
  if (!data_.validation) return std::nullopt;
  const Dataset& examples = data_.validation->examples;
  train::Loss loss;
  for (std::size_t next = 0; next < examples.size();) {
    leave_if_asked();
    std::vector<train::Example> batch;
    while (next < examples.size() && std::ssize(batch) < settings_.batch_size) batch.push_back(examples.at(next++));
    loss += trainer.evaluate(batch);
  }
  if (!std::isfinite(loss.sum))
    refuse("The validation loss is not finite at step {}. Try a lower learning rate.", step_);
  return loss.mean();
}

void Run::write_direct_copy(const formats::AdapterFile& file) const {
  if (!settings_.direct) return;
  if (!workshop_.train_dir) refuse("The server has no --train-dir to write {} in.", settings_.direct->out);
  AtomicFile out(*workshop_.train_dir / settings_.direct->out);
  formats::write_gguf_adapter(file, workshop_.model.config.interleaved_head(),
                              [&](std::string_view bytes) { out.append(bytes); });
  out.commit();
}

std::span<const std::uint32_t> Run::rows_of(std::int64_t step) {
  if (const std::int64_t epoch = step / data_.steps_per_epoch; std::exchange(order_epoch_, epoch) != epoch) {
    order_.resize(data_.training.examples.size());
    std::iota(order_.begin(), order_.end(), 0);
    // Not std::shuffle, whose result differs between libraries.
    std::mt19937_64 random(settings_.seed + 0x9E3779B97F4A7C15 * (epoch + 1));
    for (std::size_t left = order_.size(); settings_.shuffle && left > 1; --left)
      std::swap(order_[left - 1], order_[random() % left]);
  }
  const auto rest = std::span(order_).subspan(step % data_.steps_per_epoch * settings_.batch_size);
  return rest.first(std::min<std::size_t>(rest.size(), settings_.batch_size));
}

void Run::leave_if_asked() const {
  if (must_leave_()) throw engine::Interrupted();
}

std::function<void()> Run::courtesy() const {
  return Courtesy(workshop_.engine, workshop_.engine.training_status().pacing);
}

}  // namespace giveway::jobs
