#include "bench/workloads.h"

#include <algorithm>
#include <array>

namespace giveway::bench {
namespace {

constexpr TurnShape kStreamTurn{48, 128};
constexpr TurnShape kAgentTurn{96, 48};
constexpr TurnShape kShortTurn{64, 24};
constexpr TurnShape kLongTurn{768, 16};

double uniform(double low, double high, Random& random) { return std::uniform_real_distribution(low, high)(random); }

/// One caller's turns, each after a pause between `least` and twice that.
Caller repeat(TurnShape shape, Millis least, const Costs& costs, Millis length, Random& random) {
  Caller caller;
  for (Millis spent{}; spent < length; spent += caller.back().wait + costs.of(shape)) {
    shape.seed = random();
    caller.push_back({least * uniform(1, 2, random), shape});
  }
  return caller;
}

/// Poisson arrivals, given their number, which is fixed so that even a short stretch has the load asked for.
Plan arrive_at_random(const TurnShape& typical, double load, const Costs& costs, Millis length, Random& random) {
  const auto about = [&](int tokens) { return static_cast<int>(tokens * uniform(0.5, 1.5, random)); };
  Plan plan;
  // The last turn overshoots by half a turn on average.
  for (Millis work = costs.of(typical) / 2; plan.empty() || work < length * load;) {
    const TurnShape shape{about(typical.prompt_tokens), about(typical.reply_tokens), random()};
    plan.push_back({{length * uniform(0, 1, random), shape}});
    work += costs.of(shape);
  }
  std::ranges::sort(plan, {}, [](const Caller& caller) { return caller.front().wait; });
  return plan;
}

/// On a slow model its replies are shorter, so that a stretch holds two.
Caller busy_stream(const Costs& costs, Millis length, Random& random) {
  constexpr int kFewestReplyTokens = 32;
  TurnShape turn = kStreamTurn;
  turn.reply_tokens =
      std::clamp(costs.reply_tokens_within(length / 2, turn.prompt_tokens), kFewestReplyTokens, turn.reply_tokens);
  return repeat(turn, Millis(0), costs, length, random);
}

Plan one_stream(const Costs& costs, Millis length, Random& random) { return {busy_stream(costs, length, random)}; }

Plan two_streams(const Costs& costs, Millis length, Random& random) {
  return {busy_stream(costs, length, random), busy_stream(costs, length, random)};
}

Plan agent(const Costs& costs, Millis length, Random& random) {
  const TurnShape turn{kAgentTurn.prompt_tokens, costs.reply_tokens_within(Millis(500), kAgentTurn.prompt_tokens)};
  return {repeat(turn, Millis(100), costs, length, random)};
}

Plan short_turns(const Costs& costs, Millis length, Random& random) {
  return arrive_at_random(kShortTurn, 0.3, costs, length, random);
}

Plan long_prompts(const Costs& costs, Millis length, Random& random) {
  return arrive_at_random(kLongTurn, 0.6, costs, length, random);
}

constexpr std::array<Workload, 5> kWorkloads = {{{"streams", kStreamTurn, two_streams},
                                                 {"agent", kAgentTurn, agent},
                                                 {"short", kShortTurn, short_turns},
                                                 {"long", kLongTurn, long_prompts},
                                                 {"stream", kStreamTurn, one_stream}}};

}  // namespace

const Workload& find_workload(std::string_view name) {
  const auto found = std::ranges::find(kWorkloads, name, &Workload::name);
  if (found == kWorkloads.end()) refuse("--workload is streams, agent, short, long or stream, not '{}'.", name);
  return *found;
}

}  // namespace giveway::bench
