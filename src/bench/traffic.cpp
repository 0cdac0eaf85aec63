#include "bench/traffic.h"

#include <algorithm>
#include <thread>

#include "bench/statistics.h"

namespace giveway::bench {
namespace {

std::vector<Timing> gather(std::vector<std::future<std::vector<Timing>>>& callers) {
  std::vector<Timing> turns;
  for (auto& caller : callers) std::ranges::move(caller.get(), std::back_inserter(turns));
  return turns;
}

}  // namespace

std::vector<Timing> play(const Target& target, const Plan& plan) {
  const Instant start = now();
  std::vector<std::future<std::vector<Timing>>> callers;
  for (const Caller& caller : plan) {
    std::this_thread::sleep_until(start + caller.front().wait);
    callers.push_back(std::async(std::launch::async, [&target, &caller] {
      std::vector<Timing> turns;
      for (const PlannedTurn& turn : caller) {
        if (!turns.empty()) std::this_thread::sleep_for(turn.wait);
        turns.push_back(target.run(turn.shape));
      }
      return turns;
    }));
  }
  return gather(callers);
}

BusyCallers::BusyCallers(const Target& target, int count, const TurnShape& shape) {
  for (int i = 0; i < count; ++i) {
    callers_.push_back(std::async(std::launch::async, [&target, shape, stop = stop_.get_token()] {
      std::vector<Timing> turns;
      while (!stop.stop_requested()) turns.push_back(target.run(shape, stop));
      return turns;
    }));
  }
}

std::vector<Timing> BusyCallers::finish() {
  stop_.request_stop();
  return gather(callers_);
}

Costs::Costs(const Target& target, const TurnShape& typical) {
  constexpr int kSamples = 3;
  constexpr int kFewestReplyTokens = 16;
  Samples reading;
  Samples decoding;
  for (int i = 0; i < kSamples; ++i) {
    const Timing turn = target.run({typical.prompt_tokens, std::max(typical.reply_tokens, kFewestReplyTokens)});
    reading.push_back(turn.wait().count() / turn.prompt_tokens);
    if (const auto gap = turn.ms_per_token()) decoding.push_back(*gap);
  }
  const auto gap = median(decoding);
  if (!gap)
    refuse("{} ends its replies after one token, so decoding cannot be timed. Name another with --model.",
           target.model());
  per_prompt_token_ = Millis(median(reading).value_or(0));
  per_reply_token_ = Millis(*gap);
}

Millis Costs::of(const TurnShape& shape) const {
  return per_prompt_token_ * shape.prompt_tokens + per_reply_token_ * (shape.reply_tokens - 1);
}

int Costs::reply_tokens_within(Millis time, int prompt_tokens) const {
  return 1 + std::max(1, static_cast<int>((time - of({prompt_tokens, 1})) / per_reply_token_));
}

}  // namespace giveway::bench
