#include "api/turn_relay.h"

#include <cmath>

#include "chat/reply.h"

namespace giveway::api {
namespace {

double rounded(Millis time) { return std::round(time.count() * 100) / 100; }

/// Turns the engine's tokens into text, on the network's thread.
class Relay {
 public:
  Relay(const jobs::Workshop& workshop, const Turn& turn, std::unique_ptr<ReplyWriter> writer)
      : engine_(workshop.engine),
        tokenizer_(workshop.prompter.tokenizer()),
        writer_(std::move(writer)),
        text_(turn.stops),
        drops_space_(turn.starts_text && tokenizer_.adds_space()),
        ending_{.prompt_tokens = static_cast<int>(turn.request.prompt.size())} {}

  /// It may come after the first events, which the engine sends without waiting for submit() to return.
  void on_submitted(sched::TurnId id) {
    id_ = id;
    begin();
    if (text_.stopped()) engine_.stop(id);
  }

  void on_event(const engine::TurnEvent& event) {
    begin();
    pending_.append({.prompt_scores = event.prompt_scores});
    if (event.token && !text_.stopped()) on_token(*event.token);
    if (event.end) on_end(*event.end);
  }

 private:
  void begin() {
    if (!std::exchange(begun_, true)) writer_->begin();
  }

  void on_token(const infer::Choice& choice) {
    ++ending_.reply_tokens;
    if (tokenizer_.is_control(choice.token)) return;
    std::string_view bytes = tokenizer_.bytes(choice.token);
    if (std::exchange(drops_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
    pending_.append({text_.add(bytes), {choice}});
    if (text_.stopped() && id_) engine_.stop(*id_);
    if (!pending_.text.empty()) writer_->add(std::exchange(pending_, {}));
  }

  void on_end(const engine::TurnEnd& end) {
    if (end.finish == engine::Finish::kFailed && !text_.stopped()) return writer_->fail(end.error);
    pending_.text += text_.finish();
    if (!pending_.text.empty() || !pending_.tokens.empty() || !pending_.prompt_scores.empty()) writer_->add(pending_);
    ending_.by_length = end.finish == engine::Finish::kLength && !text_.stopped();
    ending_.turn = end;
    writer_->end(ending_);
  }

  engine::Engine& engine_;
  const text::Tokenizer& tokenizer_;
  std::unique_ptr<ReplyWriter> writer_;
  chat::ReplyText text_;
  bool drops_space_;
  bool begun_ = false;
  std::optional<sched::TurnId> id_;
  Piece pending_;
  Ending ending_;
};

}  // namespace

void Piece::append(const Piece& more) {
  text += more.text;
  tokens.insert(tokens.end(), more.tokens.begin(), more.tokens.end());
  prompt_scores.insert(prompt_scores.end(), more.prompt_scores.begin(), more.prompt_scores.end());
}

Json Ending::figures() const {
  Json timings = {{"cache_n", turn.cached_tokens}};
  const auto add_phase = [&](const std::string& name, int tokens, int timed_tokens, Millis time) {
    const bool timed = timed_tokens > 0 && time > Millis{};
    timings.update({{name + "_n", tokens},
                    {name + "_ms", rounded(time)},
                    {name + "_per_token_ms", timed ? Json(time.count() / timed_tokens) : Json()},
                    {name + "_per_second", timed ? Json(timed_tokens / Seconds(time).count()) : Json()}});
  };
  add_phase("prompt", prompt_tokens - turn.cached_tokens, prompt_tokens - turn.cached_tokens, turn.prompt_time);
  add_phase("predicted", reply_tokens, reply_tokens - 1, turn.reply_time);  // The first token came with the prompt.
  const sched::Receipt& receipt = turn.receipt;
  return {{"timings", timings},
          {"giveway",
           {{"queued_ms", rounded(receipt.queued)},
            {"boundaries_missed", receipt.boundaries_missed},
            {"gave_way", receipt.gave_way},
            {"gave_way_ms", rounded(receipt.gave_way_for)},
            {"lost_to_training_ms", rounded(receipt.lost_to_training)},
            {"slowdown_ppm", std::llround(receipt.slowdown() * sched::kMillion)}}}};
}

void start_turn(const Context& context, const std::shared_ptr<http::Exchange>& exchange, Turn turn,
                std::unique_ptr<ReplyWriter> writer) {
  const auto relay = std::make_shared<Relay>(context.workshop, turn, std::move(writer));
  turn.request.listener = [exchange, relay](engine::TurnEvent event) {
    exchange->post([relay, kept = std::move(event)] { relay->on_event(kept); });
  };
  engine::Engine& engine = context.workshop.engine;
  const sched::TurnId id = engine.submit(std::move(turn.request));
  exchange->on_leave([&engine, id] { engine.stop(id); });
  exchange->post([relay, id] { relay->on_submitted(id); });
}

}  // namespace giveway::api
