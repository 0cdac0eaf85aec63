#pragma once

#include <string>

#include "client/server.h"

namespace giveway::cli {

/// Shows a job's progress and warnings until it ends or the user detaches. Throws if it fails or is cancelled.
/// With `json`, the job is printed as it ended.
void follow_job(const client::Server& server, const std::string& id, bool json);

/// Says how to find a job that nobody follows.
void print_detached(const std::string& id);

}  // namespace giveway::cli
