#pragma once

#include <vector>

#include "bench/common.h"
#include "client/server.h"

namespace giveway::bench {

struct SlowdownOptions : CommonOptions {
  std::optional<std::string> model;
  std::vector<std::string> workloads = {"streams", "agent", "short", "long"};
  /// Percentages, as the user typed them.
  std::vector<std::string> bounds = {"10%"};
  /// Of one stretch.
  double seconds = 2;
  int pairs = 16;
  std::optional<std::string> file;
  std::optional<std::string> svg;
};

void slowdown(const client::Server& server, const SlowdownOptions& options);

}  // namespace giveway::bench
