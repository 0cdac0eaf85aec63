#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/clock.h"
#include "client/server.h"

namespace giveway::bench {

/// As a prompt's length, asks for the shortest prompt.
constexpr int kOneLine = 0;

/// Lengths in tokens. `seed` chooses the prompt's words.
struct TurnShape {
  int prompt_tokens = kOneLine;
  int reply_tokens = 1;
  std::uint64_t seed = 0;
};

/// A turn, as the client saw it.
struct Timing {
  Instant sent;
  Instant first_token;
  Instant done;
  /// When each piece of the reply came.
  std::vector<Instant> pieces;
  std::string text;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int reply_tokens = 0;
  /// From the receipt, where the server gives one.
  std::optional<double> boundaries_missed;
  Millis lost_to_training{};

  Millis wait() const { return first_token - sent; }
  Millis total() const { return done - sent; }
  /// The mean time from one token to the next, if there were two.
  std::optional<double> ms_per_token() const;
};

/// A server under measurement. Safe from any thread.
class Target {
 public:
  /// Warms the server up, and learns from its `usage` how many tokens words make. Without a `model`, takes the first
  /// that it lists.
  Target(client::Server server, const std::optional<std::string>& model);

  const client::Server& server() const { return server_; }
  const std::string& model() const { return model_; }

  /// Messages of about this length. They start with words that no seed fixes, so that no cache holds them.
  Json cold_prompt(int tokens, std::uint64_t seed) const;
  /// Streams a greedy turn to its end, or until a piece arrives after `stop` was asked for.
  Timing run(const Json& messages, int reply_tokens, const std::stop_token& stop = {}) const;
  Timing run(const TurnShape& shape, const std::stop_token& stop = {}) const;

 private:
  client::Server server_;
  std::string model_;
  int frame_tokens_ = 0;
  double tokens_per_word_ = 1;
};

}  // namespace giveway::bench
