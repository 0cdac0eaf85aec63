#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace giveway::client {

constexpr const char* kJobsPath = "/v1/fine_tuning/jobs";

/// `action` is empty, or such as "/pause".
std::string job_path(const std::string& id, std::string_view action = {});

bool has_ended(const Json& job);

}  // namespace giveway::client
