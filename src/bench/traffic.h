#pragma once

#include <future>
#include <stop_token>
#include <vector>

#include "bench/target.h"

namespace giveway::bench {

struct PlannedTurn {
  /// From the end of the caller's last turn, or for its first from the start of the plan.
  Millis wait{};
  TurnShape shape;
};

/// Sends its turns one after another. Callers of one turn each make an open loop: none waits for another.
using Caller = std::vector<PlannedTurn>;
/// In the order of their first turns. None is empty.
using Plan = std::vector<Caller>;

/// Plays a plan to its end, and gives the turns in the plan's order.
std::vector<Timing> play(const Target& target, const Plan& plan);

/// Callers that repeat one turn without a break, in the background.
class BusyCallers {
 public:
  BusyCallers(const Target& target, int count, const TurnShape& shape);
  BusyCallers(const BusyCallers&) = delete;
  BusyCallers& operator=(const BusyCallers&) = delete;
  ~BusyCallers() { stop_.request_stop(); }

  /// Cuts the turns in progress short, and gives all that were sent.
  std::vector<Timing> finish();

 private:
  std::stop_source stop_;
  std::vector<std::future<std::vector<Timing>>> callers_;
};

/// What turns take on an idle server. It is linear in both lengths, so it holds best near the turn it was measured on.
class Costs {
 public:
  Costs(const Target& target, const TurnShape& typical);

  Millis of(const TurnShape& shape) const;
  /// The length of reply that makes a turn take this long.
  int reply_tokens_within(Millis time, int prompt_tokens) const;

 private:
  Millis per_prompt_token_{};
  Millis per_reply_token_{};
};

}  // namespace giveway::bench
