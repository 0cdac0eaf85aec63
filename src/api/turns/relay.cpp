#include "api/turns/relay.h"

#include <algorithm>
#include <cmath>

#include "api/turns/keeping_writer.h"
#include "chat/reply.h"
#include "chat/reply_parser.h"

namespace giveway::api {
namespace {

double to_hundredths(Millis time) { return std::round(time.count() * 100) / 100; }

/// Turns one turn's tokens into pieces.
class Reader {
 public:
  Reader(const text::Tokenizer& tokenizer, const ParsedTurn& turn)
      : tokenizer_(tokenizer),
        end_tokens_(turn.request.end_tokens),
        stop_tokens_(turn.request.stop_tokens),
        text_(turn.stops),
        parser_(turn.shape),
        drops_space_(turn.shape->starts_with_space),
        ending_{.prompt_tokens = static_cast<int>(turn.request.prompt.size())} {}

  /// Whether the reply is over, though the engine does not know it.
  bool over() const { return text_.stop() || parser_.complete(); }
  const Ending& ending() const { return ending_; }

  std::optional<Piece> read(const engine::TurnEvent& event) {
    pending_.append({.prompt_scores = event.prompt_scores});
    if (event.token && !over()) take(*event.token);
    if (event.end) finish(*event.end);
    const bool has_scores = !pending_.tokens.empty() || !pending_.prompt_scores.empty();
    if (pending_.parts.empty() && !(event.end && has_scores)) return std::nullopt;
    return std::exchange(pending_, {});
  }

 private:
  void take(const infer::Choice& choice) {
    ++ending_.reply_tokens;
    std::string_view bytes = tokenizer_.bytes(choice.token);
    const bool ends =
        std::ranges::count(end_tokens_, choice.token) + std::ranges::count(stop_tokens_, choice.token) > 0;
    if ((ends || tokenizer_.is_control(choice.token)) && !parser_.reads(bytes)) {
      if (!ends) pending_.tokens.push_back(choice);
      return;
    }
    if (std::exchange(drops_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
    const bool was_thinking = parser_.thinking();
    pending_.append({parser_.add(text_.add(bytes)), {choice}});
    ending_.thought_tokens += was_thinking || parser_.thinking() ? 1 : 0;
  }

  void finish(const engine::TurnEnd& end) {
    pending_.append({parser_.add(text_.finish())});
    ending_.by_length = end.finish == engine::Finish::kLength && !over();
    ending_.abandoned = end.finish == engine::Finish::kStopped && !over();
    pending_.append({parser_.finish()});
    ending_.called = parser_.calls() > 0;
    ending_.stop = text_.stop();
    ending_.turn = end;
  }

  const text::Tokenizer& tokenizer_;
  Tokens end_tokens_;
  Tokens stop_tokens_;
  chat::ReplyText text_;
  chat::ReplyParser parser_;
  bool drops_space_;
  Piece pending_;
  Ending ending_;
};

/// Carries one request's events from the engine to its writer, one at a time.
class Relay {
 public:
  Relay(engine::Engine& engine, const std::vector<ParsedTurn>& turns, std::shared_ptr<ReplyWriter> writer)
      : engine_(engine), writer_(std::move(writer)) {
    for (const ParsedTurn& turn : turns) readers_.push_back(std::make_unique<Reader>(turn.base->tokenizer(), turn));
  }

  /// It may come after the first events, which the engine sends without waiting for submit() to return.
  void on_submitted(std::vector<sched::TurnId> ids) {
    ids_ = std::move(ids);
    begin();
    stop_what_is_over();
  }

  void on_event(int choice, const engine::TurnEvent& event) {
    if (failed_) return;
    begin();
    Reader& reader = *readers_[choice];
    failed_ = event.end && event.end->finish == engine::Finish::kFailed && !reader.over();
    if (event.end && failed_) {
      writer_->fail({event.end->refused ? 400 : 500, event.end->error});
    } else {
      if (const std::optional<Piece> piece = reader.read(event)) writer_->add(choice, *piece);
      if (event.end) writer_->end(choice, reader.ending());
    }
    stop_what_is_over();
  }

 private:
  void begin() {
    if (!std::exchange(begun_, true)) writer_->begin();
  }

  void stop_what_is_over() {
    for (std::size_t i = 0; i < ids_.size(); ++i) {
      if (ids_[i] != 0 && (failed_ || readers_[i]->over())) engine_.stop(std::exchange(ids_[i], 0));
    }
  }

  engine::Engine& engine_;
  std::shared_ptr<ReplyWriter> writer_;
  std::vector<std::unique_ptr<Reader>> readers_;
  std::vector<sched::TurnId> ids_;  ///< 0 once it has been stopped.
  bool begun_ = false;
  bool failed_ = false;
};

}  // namespace

void Piece::append(const Piece& more) {
  for (const chat::Part& part : more.parts) chat::append(parts, part.kind, part.text);
  tokens.insert(tokens.end(), more.tokens.begin(), more.tokens.end());
  prompt_scores.insert(prompt_scores.end(), more.prompt_scores.begin(), more.prompt_scores.end());
}

Json Ending::figures() const {
  Json timings = {{"cache_n", turn.cached_tokens}};
  const auto add_phase = [&](const std::string& name, int tokens, int timed_tokens, Millis time) {
    const bool timed = timed_tokens > 0 && time > Millis{};
    timings.update({{name + "_n", tokens},
                    {name + "_ms", to_hundredths(time)},
                    {name + "_per_token_ms", timed ? Json(time.count() / timed_tokens) : Json()},
                    {name + "_per_second", timed ? Json(timed_tokens / Seconds(time).count()) : Json()}});
  };
  add_phase("prompt", prompt_tokens - turn.cached_tokens, prompt_tokens - turn.cached_tokens, turn.prompt_time);
  add_phase("predicted", reply_tokens, reply_tokens - 1, turn.reply_time);  // The first token came with the prompt.
  timings.update({{"draft_n", turn.drafted_tokens}, {"draft_n_accepted", turn.accepted_tokens}});
  return {{"timings", timings}, {"giveway", receipt_object(turn.receipt)}};
}

Json scored_token_object(const text::Tokenizer& tokenizer, const infer::Choice& choice, bool with_ids) {
  const auto entry = [&](Token token, float logprob) {
    const std::string_view bytes = tokenizer.bytes(token);
    Json fields = {
        {"token", bytes}, {"logprob", logprob}, {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    if (with_ids) fields["id"] = token;
    return fields;
  };
  Json token = entry(choice.token, choice.logprob);
  Json& likeliest = token["top_logprobs"] = Json::array();
  for (const infer::Scored& other : choice.likeliest) likeliest.push_back(entry(other.token, other.logprob));
  return token;
}

Json receipt_object(const sched::Receipt& receipt) {
  return {{"queued_ms", to_hundredths(receipt.queued)},
          {"boundaries_missed", receipt.boundaries_missed},
          {"gave_way", receipt.gave_way},
          {"gave_way_ms", to_hundredths(receipt.gave_way_for)},
          {"lost_to_training_ms", to_hundredths(receipt.lost_to_training)},
          {"slowdown_ppm", std::llround(receipt.slowdown() * sched::kMillion)}};
}

void start_turns(const Context& context, const std::shared_ptr<http::Exchange>& exchange, std::vector<ParsedTurn> turns,
                 std::shared_ptr<ReplyWriter> writer) {
  if (const auto& record = turns.front().record)
    writer = keeping(*turns.front().recorder, std::move(*record), turns.size(), std::move(writer));
  engine::Engine& engine = context.engine;
  const catalog::Base& base = *turns.front().base;
  const auto relay = std::make_shared<Relay>(engine, turns, std::move(writer));
  // Log-probabilities can take seconds to write out, which the network's thread must not spend.
  const auto post = [exchange,
                     scored = turns.front().request.sampling.top_logprobs.has_value()](std::function<void()> task) {
    if (scored) return exchange->post_to_worker(std::move(task));
    exchange->post(std::move(task));
  };
  std::vector<engine::TurnRequest> requests;
  for (ParsedTurn& turn : turns) {
    turn.request.listener = [post, relay, choice = static_cast<int>(requests.size())](engine::TurnEvent event) {
      post([relay, choice, kept = std::move(event)] { relay->on_event(choice, kept); });
    };
    requests.push_back(std::move(turn.request));
  }
  const std::vector<sched::TurnId> ids = engine.submit(base, std::move(requests));
  exchange->on_leave([&engine, ids] {
    for (const sched::TurnId id : ids) engine.stop(id);
  });
  post([relay, ids] { relay->on_submitted(ids); });
}

}  // namespace giveway::api
