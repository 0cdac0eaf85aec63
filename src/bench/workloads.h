#pragma once

#include <string_view>

#include "bench/statistics.h"
#include "bench/traffic.h"

namespace giveway::bench {

/// A kind of traffic that training must live beside.
struct Workload {
  std::string_view name;
  /// The turn to measure costs on.
  TurnShape typical;
  /// Turns that take about `length` on a server that does not train.
  Plan (*plan)(const Costs& costs, Millis length, Random& random);
};

/// Refuses an unknown name.
const Workload& find_workload(std::string_view name);

}  // namespace giveway::bench
