#include "bench/target.h"

#include <algorithm>
#include <cmath>

#include "bench/words.h"
#include "client/reply.h"
#include "client/request.h"

namespace giveway::bench {
namespace {

using client::message;
using client::number_at;
using client::text_at;

constexpr int kUniqueWords = 5;
constexpr int kFewestWords = 4;
constexpr int kCalibrationWords = 200;

/// Asks for a long reply, for the sake of servers that do not know `ignore_eos`.
Json prompt_of(int words, std::uint64_t seed) {
  Random unseeded(std::random_device{}());
  Random seeded(seed);
  return Json::array({message("system", random_words(kUniqueWords, unseeded)),
                      message("user", random_words(words, seeded) + "\nWrite a long story with these words.")});
}

std::string first_model(const client::Server& server) {
  std::string model = text_at(server.get("/v1/models"), "data.0.id");
  if (model.empty()) refuse("The server at {} lists no model. Name one with --model.", server.url());
  return model;
}

void note_chunk(const Json& chunk, Timing& timing) {
  const Instant arrived = now();
  const std::string piece = text_at(chunk, "choices.0.delta.content");
  const bool finished = !text_at(chunk, "choices.0.finish_reason").empty();
  if (!piece.empty() || (finished && timing.pieces.empty())) timing.pieces.push_back(arrived);
  if (!piece.empty() || finished) timing.done = arrived;
  timing.text += piece;
  if (const auto prompt_tokens = number_at(chunk, "usage.prompt_tokens")) {
    timing.prompt_tokens = static_cast<int>(*prompt_tokens);
    timing.cached_tokens = static_cast<int>(number_at(chunk, "usage.prompt_tokens_details.cached_tokens").value_or(0));
    timing.reply_tokens = static_cast<int>(number_at(chunk, "usage.completion_tokens").value_or(0));
  }
  if (const auto missed = number_at(chunk, "giveway.boundaries_missed")) timing.boundaries_missed = missed;
  if (const auto lost = number_at(chunk, "giveway.lost_to_training_ms")) timing.lost_to_training = Millis(*lost);
}

}  // namespace

std::optional<double> Timing::ms_per_token() const {
  if (reply_tokens < 2) return std::nullopt;
  return (done - first_token).count() / (reply_tokens - 1);
}

Target::Target(client::Server server, const std::optional<std::string>& model)
    : server_(std::move(server)), model_(model ? *model : first_model(server_)) {
  const int few = run(prompt_of(kFewestWords, 0), 8).prompt_tokens;
  const int many = run(prompt_of(kFewestWords + kCalibrationWords, 0), 8).prompt_tokens;
  if (many <= few) refuse("The server at {} gives no usage in its streams, and the benchmarks need it.", server_.url());
  tokens_per_word_ = static_cast<double>(many - few) / kCalibrationWords;
  frame_tokens_ = few;
}

Json Target::cold_prompt(int tokens, std::uint64_t seed) const {
  const auto more_words = static_cast<int>(std::lround(std::max(tokens - frame_tokens_, 0) / tokens_per_word_));
  return prompt_of(kFewestWords + more_words, seed);
}

Timing Target::run(const Json& messages, int reply_tokens, const std::stop_token& stop) const {
  const Json request = {{"model", model_},
                        {"messages", messages},
                        {"max_tokens", reply_tokens},
                        {"temperature", 0},
                        {"ignore_eos", true},
                        {"stream", true},
                        {"stream_options", {{"include_usage", true}}}};
  Timing timing{.sent = now()};
  server_.stream("/v1/chat/completions", request, [&](const Json& chunk) {
    note_chunk(chunk, timing);
    return timing.pieces.empty() || !stop.stop_requested();
  });
  if (timing.pieces.empty())
    fail("The server at {} ended a stream with no token and no reason. See its log.", server_.url());
  timing.first_token = timing.pieces.front();
  return timing;
}

Timing Target::run(const TurnShape& shape, const std::stop_token& stop) const {
  return run(cold_prompt(shape.prompt_tokens, shape.seed), shape.reply_tokens, stop);
}

}  // namespace giveway::bench
