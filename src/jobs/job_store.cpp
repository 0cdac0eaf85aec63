#include "jobs/job_store.h"

#include <spdlog/spdlog.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/strings.h"
#include "jobs/documents.h"

namespace giveway::jobs {
namespace {

using store::Table;

/// The same at each try, so that writing it again replaces it.
template <typename Key>
std::string id_within(const char* prefix, const std::string& job, const Key& key) {
  return fmt::format("{}-{}-{}", prefix, job.substr(job.find('-') + 1), key);
}

}  // namespace

void JobStore::add(const Job& job) { database_.put(Table::kJobs, document_of(job)); }

Job JobStore::get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  if (unsaved_.contains(id)) return unsaved_.at(id);
  const std::optional<Json> document = database_.get(Table::kJobs, id);
  if (!document) throw Error(Fault::kNotFound, fmt::format("There is no job '{}'.", id));
  return job_in(*document);
}

std::vector<Job> JobStore::list(const store::Query& query) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Job> jobs;
  for (const Json& document : database_.list(Table::kJobs, query)) {
    const auto newer = unsaved_.find(document.at("id"));
    jobs.push_back(newer != unsaved_.end() ? newer->second : job_in(document));
  }
  return jobs;
}

std::vector<Job> JobStore::unfinished() const {
  std::vector<Job> jobs = list({.newest_first = false});
  std::erase_if(jobs, std::mem_fn(&Job::has_ended));
  return jobs;
}

std::optional<std::string> JobStore::newest_direct() const {
  return database_.sql().first(
      "SELECT id FROM jobs WHERE json_extract(document, '$.internal.direct') IS NOT NULL ORDER BY counter DESC LIMIT "
      "1");
}

std::optional<std::string> JobStore::newest_round(const std::string& name) const {
  return database_.sql().first(
      "SELECT id FROM jobs WHERE json_extract(document, '$.internal.round.name') = ? ORDER BY counter DESC LIMIT 1",
      {name});
}

Job JobStore::change(const std::string& id, const std::function<void(Job&)>& edit) {
  const std::scoped_lock lock(mutex_);
  Job job = get(id);
  edit(job);
  try {
    add(job);
    unsaved_.erase(id);
  } catch (const Error& error) {
    spdlog::error("{}: {}", id, error.what());
    unsaved_[id] = job;
  }
  return job;
}

void JobStore::remove(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  database_.sql().transaction([&] {
    database_.remove_owned(Table::kEvents, id);
    database_.remove_owned(Table::kCheckpoints, id);
    database_.remove(Table::kJobs, id);
  });
  unsaved_.erase(id);
}

void JobStore::note(const std::string& job, Level level, const std::string& message) {
  spdlog::log(level == Level::kInfo ? spdlog::level::info : spdlog::level::warn, "{}: {}", job,
              level == Level::kError ? "The job failed. `giveway jobs show` says why." : message);
  try {
    database_.put(Table::kEvents, document_of(Event{random_id("ftevent-"), unix_seconds(), level, message}), job);
  } catch (const Error& error) {
    spdlog::error("{}: {}", job, error.what());
  }
}

void JobStore::note_step(const std::string& job, const StepMetrics& metrics) {
  Event event{.id = id_within("ftevent", job, metrics.step), .created_at = unix_seconds()};
  event.message =
      fmt::format("Step {}/{}: training loss={:.4f}", metrics.step, metrics.total_steps, metrics.train_loss);
  event.data = metrics;
  database_.put(Table::kEvents, document_of(event), job);
}

void JobStore::note_gate(const std::string& job, const eval::Verdict& verdict) {
  const bool promoted = verdict.promoted.value_or(false);
  Event event{.id = id_within("ftevent", job, "gate"),
              .created_at = unix_seconds(),
              .level = promoted ? Level::kInfo : Level::kWarn};
  event.message = fmt::format("{} to '{}'. {}", promoted ? "Promoted" : "Not promoted", verdict.to, verdict.reason);
  event.data = verdict;
  spdlog::info("{}: {}", job, event.message);
  database_.put(Table::kEvents, document_of(event), job);
}

std::vector<Event> JobStore::events(const std::string& job, store::Query query) const {
  query.owner = job;
  std::vector<Event> events;
  for (const Json& document : database_.list(Table::kEvents, query)) events.push_back(event_in(document));
  return events;
}

void JobStore::each_step(const std::string& job, const std::function<void(const StepMetrics&)>& visit) const {
  store::Query page{.limit = 1000, .newest_first = false};
  for (std::vector<Event> some; !(some = events(job, page)).empty(); page.after = some.back().id) {
    for (const Event& event : some) {
      if (const auto* step = std::get_if<StepMetrics>(&event.data)) visit(*step);
    }
  }
}

void JobStore::add_checkpoint(Checkpoint checkpoint) {
  checkpoint.id = id_within("ftckpt", checkpoint.job, checkpoint.step);
  database_.put(Table::kCheckpoints, document_of(checkpoint), checkpoint.job);
}

bool JobStore::has_checkpoint(const std::string& job, std::int64_t step) const {
  return database_.get(Table::kCheckpoints, id_within("ftckpt", job, step)).has_value();
}

std::vector<Checkpoint> JobStore::checkpoints(const std::string& job, store::Query query) const {
  query.owner = job;
  std::vector<Checkpoint> checkpoints;
  for (const Json& document : database_.list(Table::kCheckpoints, query))
    checkpoints.push_back(checkpoint_in(document));
  return checkpoints;
}

}  // namespace giveway::jobs
