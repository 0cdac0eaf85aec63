#include "jobs/ledger.h"

#include <spdlog/spdlog.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/strings.h"

namespace giveway::jobs {
namespace {

using store::Table;

Json event(const std::string& id, const std::string& level, const std::string& message, const Json& metrics) {
  return {{"id", id},
          {"object", "fine_tuning.job.event"},
          {"created_at", unix_seconds()},
          {"level", level},
          {"message", message},
          {"type", metrics.empty() ? "message" : "metrics"},
          {"data", metrics}};
}

}  // namespace

Json Ledger::get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  if (unsaved_.contains(id)) return unsaved_.at(id);
  std::optional<Json> job = database_.get(Table::kJobs, id);
  if (!job) throw Error(Fault::kNotFound, fmt::format("There is no job '{}'.", id));
  return std::move(*job);
}

std::vector<Json> Ledger::list(const store::Query& query) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Json> jobs = database_.list(Table::kJobs, query);
  for (Json& job : jobs) {
    if (const auto newer = unsaved_.find(job.at("id")); newer != unsaved_.end()) job = newer->second;
  }
  return jobs;
}

Json Ledger::change(const std::string& id, const std::function<void(Json&)>& edit) {
  const std::scoped_lock lock(mutex_);
  Json job = get(id);
  edit(job);
  try {
    database_.put(Table::kJobs, job);
    unsaved_.erase(id);
  } catch (const Error& error) {
    spdlog::error("{}: {}", id, error.what());
    unsaved_[id] = job;
  }
  return job;
}

void Ledger::note(const std::string& job, const std::string& level, const std::string& message) {
  spdlog::log(level == "info" ? spdlog::level::info : spdlog::level::warn, "{}: {}", job,
              level == "error" ? "The job failed. `giveway jobs show` says why." : message);
  try {
    database_.put(Table::kEvents, event(random_id("ftevent-"), level, message, Json::object()), job);
  } catch (const Error& error) {
    spdlog::error("{}: {}", job, error.what());
  }
}

void Ledger::note_step(const std::string& job, const std::string& message, const Json& metrics) {
  const std::string id = fmt::format("ftevent-{}-{}", job.substr(job.find('-') + 1), metrics.at("step").dump());
  database_.put(Table::kEvents, event(id, "info", message, metrics), job);
}

void Ledger::note_gate(const std::string& job, const Json& verdict) {
  const bool promoted = verdict.at("promoted");
  const std::string message = fmt::format("{} to '{}'. {}", promoted ? "Promoted" : "Not promoted",
                                          verdict.at("to").get<std::string>(), verdict.at("reason").get<std::string>());
  spdlog::info("{}: {}", job, message);
  Json noted = event(fmt::format("ftevent-{}-gate", job.substr(job.find('-') + 1)), promoted ? "info" : "warn", message,
                     verdict);
  noted["type"] = "message";
  database_.put(Table::kEvents, noted, job);
}

bool has_ended(const Json& job) {
  return job.at("status") == "succeeded" || job.at("status") == "failed" || job.at("status") == "cancelled";
}

}  // namespace giveway::jobs
