#pragma once

#include "bench/common.h"
#include "client/server.h"

namespace giveway::bench {

struct ReplayOptions : CommonOptions {
  std::optional<std::string> model;
  std::string trace;
  /// The share of the time that the turns would take one by one.
  double load = 0.6;
  double seconds = 120;
  int max_prompt = 4096;
  int max_reply = 64;
};

void replay(const client::Server& server, const ReplayOptions& options);

}  // namespace giveway::bench
