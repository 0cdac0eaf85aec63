#pragma once

#include <string>
#include <string_view>

#include "cli/pacing.h"
#include "client/jobs.h"
#include "client/server.h"

namespace giveway::cli {

/// Step, loss, rate and time left, from a job's `giveway` object.
std::string describe_progress(const Json& figures);

struct JobsOptions {
  std::string id;
  std::vector<std::string> ids;  ///< To delete.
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
void delete_jobs(const client::Server& server, const JobsOptions& options);
void list_events(const client::Server& server, const JobsOptions& options);
void list_checkpoints(const client::Server& server, const JobsOptions& options);

}  // namespace giveway::cli
