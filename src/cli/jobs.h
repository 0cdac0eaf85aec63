#pragma once

#include <string>
#include <string_view>

#include "cli/pacing.h"
#include "client/server.h"

namespace giveway::cli {

constexpr const char* kJobsPath = "/v1/fine_tuning/jobs";

/// `action` is empty, or such as "/pause".
std::string job_path(const std::string& id, std::string_view action = {});
bool has_ended(const Json& job);
/// Step, loss, rate and time left, from a job's `giveway` object.
std::string describe_progress(const Json& figures);

struct JobsOptions {
  std::string id;
  int limit = 20;
  PacingOptions pacing;
  bool json = false;
};

void list_jobs(const client::Server& server, const JobsOptions& options);
void show_job(const client::Server& server, const JobsOptions& options);
void pause_job(const client::Server& server, const JobsOptions& options);
void resume_job(const client::Server& server, const JobsOptions& options);
void cancel_job(const client::Server& server, const JobsOptions& options);
void pace_job(const client::Server& server, const JobsOptions& options);
void list_events(const client::Server& server, const JobsOptions& options);
void list_checkpoints(const client::Server& server, const JobsOptions& options);

}  // namespace giveway::cli
