#include "jobs/queue.h"

#include <spdlog/spdlog.h>

#include "base/error.h"
#include "base/strings.h"
#include "jobs/courtesy.h"
#include "jobs/figures.h"
#include "jobs/gate.h"
#include "jobs/report.h"
#include "jobs/run.h"
#include "jobs/vet.h"

namespace giveway::jobs {
namespace {

constexpr std::size_t kMostUnfinished = 256;

void refuse_if_ended(const Json& job, std::string_view verb) {
  if (has_ended(job)) refuse("The job cannot be {}: its status is {}.", verb, job.at("status").get<std::string>());
}

Json failure(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool bad_input = ours && ours->fault() != Fault::kInternal;
  if (!bad_input) spdlog::error("{}", error.what());  // Others' messages may hold paths, so only the log has them.
  return {{"status", "failed"},
          {"error",
           {{"code", bad_input ? "invalid_training_job" : "server_error"},
            {"message", ours ? error.what()
                        : dynamic_cast<const std::bad_alloc*>(&error)
                            ? "The job ran out of memory. Lower --train-mib."
                            : "The job met an internal error. See the server's log."},
            {"param", nullptr}}}};
}

}  // namespace

Queue::Queue(const Workshop& workshop) : workshop_(workshop), ledger_(workshop.store.database()) {
  for (const Json& job : ledger_.list({.newest_first = false})) {
    if (has_ended(job)) continue;
    unfinished_.push_back(job.at("id"));
    if (job.at("status") != "paused")
      ledger_.change(unfinished_.back(), [](Json& stored) { stored["status"] = "queued"; });
  }
  thread_ = std::thread(&Queue::loop, this);
}

Queue::~Queue() { close(); }

void Queue::close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = must_leave_ = true;
    workshop_.engine.interrupt_job();
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Queue::loop() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    try {
      std::optional<std::string> id;
      changed_.wait(lock, [&] { return closing_ || (id = next_queued()); });
      if (id) give_turn(*id, lock);
    } catch (const std::exception& error) {
      spdlog::error("The queue of jobs waits: {}", error.what());  // The database cannot be read.
      changed_.wait_for(lock, std::chrono::seconds(5));
    }
  }
}

void Queue::give_turn(const std::string& id, std::unique_lock<std::mutex>& lock) {
  Json failed;
  try {
    run(id, lock);
  } catch (const engine::Interrupted&) {
    spdlog::debug("{} left the device", id);
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    failed = failure(error);
  }
  if (!lock) lock.lock();
  // A job that could not be saved at a stop goes on from its last checkpoint.
  if (!failed.is_null() && !closing_) end(id, failed);
  if (!std::exchange(current_, std::nullopt)) return;
  workshop_.engine.end_job();
  const Json job = ledger_.change(id, [](Json& stored) {
    if (!has_ended(stored) && stored["status"] != "paused") stored["status"] = "queued";
  });
  if (has_ended(job) && job.at("status") != "failed") remove_resume_files(workshop_.store.resume_path(id));
}

void Queue::run(const std::string& id, std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  know_rates();
  lock.lock();
  if (closing_ || next_queued() != id) return;
  const Json job = ledger_.change(id, [](Json& stored) { stored["status"] = "validating_files"; });
  workshop_.engine.begin_job(settings_of(job).pacing, id);
  current_ = id;
  must_leave_ = false;
  lock.unlock();
  const Run::Result result = Run(workshop_, ledger_, job, [this] { return must_leave_.load(); }).finish();
  lock.lock();
  if (has_ended(ledger_.get(id))) return workshop_.adapters.remove(result.adapter);  // Cancelled at the last moment.
  if (!result.verdict.is_null()) {
    const Json verdict = act_on(workshop_, result.verdict, result.adapter);
    ledger_.change(id, [&](Json& stored) { stored["giveway"]["gate"] = verdict; });
    ledger_.note_gate(id, verdict);
  }
  end(id, {{"status", "succeeded"},
           {"fine_tuned_model", result.adapter},
           {"result_files", Json::array({result.result_file})}});
}

void Queue::end(const std::string& id, const Json& fields) {
  if (std::erase(unfinished_, id) == 0) return;
  const bool succeeded = fields.at("status") == "succeeded";
  if (fields.contains("error")) {
    ledger_.note(id, "error", fields.at("error").at("message"));
  } else {
    ledger_.note(id, "info",
                 succeeded
                     ? "The job succeeded. Its adapter is " + fields.at("fine_tuned_model").get<std::string>() + "."
                     : "The job was cancelled.");
  }
  ledger_.change(id, [&](Json& job) {
    job = live(std::move(job));
    job.update(fields);
    job["finished_at"] = unix_seconds();
    job["estimated_finish"] = nullptr;
    Json& figures = job["giveway"];
    figures["eta_s"] = succeeded ? Json(0) : Json();
    if (!succeeded) return;
    figures["tokens_done"] = Json(figures["tokens_total"]);
    job["trained_tokens"] = Json(figures["tokens_total"]);
  });
}

void Queue::know_rates() {
  const std::scoped_lock lock(rates_mutex_);
  if (!rates_known_) learn_rates(workshop_);
  rates_known_ = true;
}

Json Queue::create(Settings settings, const Json& metadata) {
  vet(workshop_, settings);
  const std::string id = random_id("ftjob-");
  Json job = {{"id", id},
              {"object", "fine_tuning.job"},
              {"created_at", unix_seconds()},
              {"model", settings.from.value_or(workshop_.model.name)},
              {"status", "queued"},
              {"error", nullptr},
              {"fine_tuned_model", nullptr},
              {"finished_at", nullptr},
              {"estimated_finish", nullptr},
              {"organization_id", "local"},
              {"result_files", Json::array()},
              {"trained_tokens", nullptr},
              {"metadata", metadata}};
  job.update(describe(settings));
  job["giveway"] = first_figures(settings.pacing);
  const std::scoped_lock lock(mutex_);
  if (unfinished_.size() >= kMostUnfinished)
    throw Error(Fault::kBusy, fmt::format("{} jobs are unfinished already. Cancel some, or wait.", kMostUnfinished));
  if (settings.promote_to) workshop_.adapters.reserve_stable(*settings.promote_to, "promote_to");
  ledger_.add(job);
  ledger_.note(id, "info", "The job was created.");
  unfinished_.push_back(id);
  steer();
  return job;
}

Json Queue::dry_run(Settings settings, const std::function<void()>& between) {
  vet(workshop_, settings);
  const Data data = prepare(workshop_, settings, [&, pause = Courtesy(workshop_.engine, settings.pacing)]() mutable {
    between();
    pause();
  });
  know_rates();
  return report_on(workshop_, settings, data);
}

Json Queue::get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  return live(ledger_.get(id));
}

std::vector<Json> Queue::list(const store::Query& query) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Json> jobs = ledger_.list(query);
  for (Json& job : jobs) job = live(std::move(job));
  return jobs;
}

std::optional<Json> Queue::current() const {
  const std::scoped_lock lock(mutex_);
  return current_ ? std::optional<Json>(std::in_place, live(ledger_.get(*current_))) : std::nullopt;
}

std::vector<Json> Queue::unfinished() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Json> jobs;
  jobs.reserve(unfinished_.size());
  for (const std::string& id : unfinished_) jobs.push_back(ledger_.get(id));
  return jobs;
}

Json Queue::cancel(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  if (const Json job = ledger_.get(id); job.at("status") != "cancelled") refuse_if_ended(job, "cancelled");
  end(id, {{"status", "cancelled"}});
  if (id != current_) remove_resume_files(workshop_.store.resume_path(id));
  steer();
  return ledger_.get(id);
}

Json Queue::pause(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const Json job = ledger_.get(id);
  refuse_if_ended(job, "paused");
  return live(job.at("status") == "paused" ? job : set_status(id, "paused", "The job was paused."));
}

Json Queue::resume(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  Json job = ledger_.get(id);
  if (job.at("status") == "failed") {
    unfinished_.push_back(id);
  } else {
    refuse_if_ended(job, "resumed");
    if (job.at("status") != "paused") return live(job);
  }
  job = live(set_status(id, id == current_ ? "running" : "queued", "The job was resumed."));
  job["status"] = "queued";  // As OpenAI answers, even if it runs again already.
  return job;
}

Json Queue::pace(const std::string& id, sched::Pacing pacing) {
  const std::scoped_lock lock(mutex_);
  refuse_if_ended(ledger_.get(id), "changed");
  if (id == current_) workshop_.engine.set_pacing(pacing);
  ledger_.note(
      id, "info",
      fmt::format("The job's {} is now {:g}%.", pacing.kind == sched::Pacing::Kind::kShare ? "share" : "slowdown bound",
                  100 * pacing.fraction()));
  return live(ledger_.change(id, [&](Json& job) {
    job.update(describe(pacing));
    job["giveway"].update(describe(pacing));
  }));
}

Json Queue::set_status(const std::string& id, const std::string& status, const std::string& event) {
  Json job = ledger_.change(
      id, [&](Json& stored) { stored.update({{"status", status}, {"error", nullptr}, {"finished_at", nullptr}}); });
  steer();
  ledger_.note(id, "info", event);
  return job;
}

std::optional<std::string> Queue::next_queued() const {
  const auto found = std::ranges::find_if(
      unfinished_, [this](const std::string& id) { return ledger_.get(id).at("status") == "queued"; });
  return found == unfinished_.end() ? std::nullopt : std::optional(*found);
}

Json Queue::live(Json job) const {
  if (job.at("id") != or_null(current_) || has_ended(job)) return job;
  add_live_figures(job, workshop_.engine.training_status());
  const Json eta = job["giveway"]["eta_s"];
  if (job.at("status") == "running" && eta.is_number())
    job["estimated_finish"] = unix_seconds() + eta.get<std::int64_t>();
  return job;
}

void Queue::steer() {
  changed_.notify_one();
  if (!current_ || closing_) return;
  const Json job = ledger_.get(*current_);
  const bool paused = job.at("status") == "paused";
  must_leave_ = has_ended(job) || (paused && next_queued());
  workshop_.engine.set_paused(paused && !must_leave_);
  if (has_ended(job)) workshop_.engine.interrupt_job();
}

}  // namespace giveway::jobs
