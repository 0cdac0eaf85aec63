#include "client/jobs.h"

#include <fmt/format.h>

#include "client/http.h"
#include "client/reply.h"

namespace giveway::client {

std::string job_path(const std::string& id, std::string_view action) {
  return fmt::format("{}/{}{}", kJobsPath, url_escape(id), action);
}

bool has_ended(const Json& job) {
  const std::string status = text_at(job, "status");
  return status == "succeeded" || status == "failed" || status == "cancelled";
}

}  // namespace giveway::client
