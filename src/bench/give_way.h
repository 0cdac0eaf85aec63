#pragma once

#include "bench/common.h"
#include "client/server.h"

namespace giveway::bench {

struct GiveWayOptions : CommonOptions {
  std::optional<std::string> model;
  int read_tokens = 6000;
  int delays = 12;
  int repeats = 2;
  bool flood = false;
  /// In multiples of the read's time alone.
  double flood_deadline = 8;
  std::optional<std::string> svg;
};

void give_way(const client::Server& server, const GiveWayOptions& options);

}  // namespace giveway::bench
