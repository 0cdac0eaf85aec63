#include <algorithm>

#include "api/openai/writer.h"
#include "api/routes.h"
#include "api/turns/shape_fields.h"
#include "api/wire.h"
#include "base/error.h"

namespace giveway::api {
namespace {

constexpr int kUsualMaxTokens = 16;

std::ptrdiff_t characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

class CompletionWriter : public OpenAiWriter {
 public:
  CompletionWriter(const std::shared_ptr<http::Exchange>& exchange, const Fields& body, const std::vector<Turn>& turns,
                   const text::Tokenizer& tokenizer, bool echo)
      : OpenAiWriter({"cmpl-", "text_completion", "text_completion"}, exchange, body, turns),
        tokenizer_(tokenizer),
        scored_(turns.front().request.sampling.top_logprobs.has_value()) {
    places_.resize(turns.size());
    const Json& given = *body.find("prompt");
    const std::size_t choices = read_choices(body);
    for (std::size_t i = 0; echo && i < turns.size(); ++i) {
      const Json& prompt = given.is_array() && !given.empty() ? given[i / choices] : given;
      const std::string spelled = tokenizer.decode(turns[i].request.prompt);
      const std::string text = prompt.is_string() ? prompt.get<std::string>() : spelled;
      // A BOS or a space that the tokenizer put in front is not part of the text.
      places_[i] = {turns[i].request.prompt, text, std::min<std::ptrdiff_t>(characters(text) - characters(spelled), 0)};
    }
  }

 private:
  /// How far one choice has got.
  struct Place {
    Tokens echo;  ///< Until it has been sent.
    std::string echo_text;
    std::ptrdiff_t offset = 0;  ///< In characters.
  };

  Json whole(int choice, const Piece& piece) override { return chunk(choice, piece); }

  Json chunk(int choice, const Piece& piece) override {
    Place& place = places_[choice];
    const Tokens echo = std::exchange(place.echo, {});
    Json logprobs;
    if (scored_) {
      for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) logprobs[key] = Json::array();
      if (!echo.empty()) add_token(echo.front(), nullptr, place, logprobs);  // Nothing predicts the first token.
      for (const infer::Choice& pick : piece.prompt_scores) add_token(pick.token, &pick, place, logprobs);
      for (const infer::Choice& pick : piece.tokens) {
        const std::ptrdiff_t offset = place.offset;
        add_token(pick.token, &pick, place, logprobs);
        if (tokenizer_.is_control(pick.token)) place.offset = offset;  // The reply's text leaves it out.
      }
    }
    std::string text = std::exchange(place.echo_text, {});
    for (const chat::Part& part : piece.parts) text += part.text;
    return {{"text", text}, {"logprobs", logprobs}};
  }

  void add_token(Token token, const infer::Choice* pick, Place& place, Json& logprobs) const {
    const std::string_view bytes = tokenizer_.bytes(token);
    Json likeliest;
    if (pick) {
      likeliest = Json::object();
      for (const infer::Scored& other : pick->likeliest)
        likeliest.emplace(std::string(tokenizer_.bytes(other.token)), other.logprob);
      likeliest.emplace(std::string(bytes), pick->logprob);
    }
    logprobs["tokens"].push_back(bytes);
    logprobs["token_logprobs"].push_back(pick ? Json(pick->logprob) : Json());
    logprobs["top_logprobs"].push_back(likeliest);
    logprobs["text_offset"].push_back(std::max<std::ptrdiff_t>(place.offset, 0));
    place.offset += characters(bytes);
  }

  const text::Tokenizer& tokenizer_;
  bool scored_;
  std::vector<Place> places_;
};

/// The prompt is the caller's own template, so the control tokens that it spells count.
Tokens read_prompt(const Context& context, const Fields& body, const Json* prompt) {
  if (prompt && prompt->is_array()) return read_tokens(context, body, "prompt", *prompt);
  if (!prompt || !prompt->is_string())
    body.reject("prompt", "must be a string or an array of tokens, or an array of those");
  const text::Tokenizer& tokenizer = context.workshop.prompter.tokenizer();
  tokenizer.refuse_if_huge(prompt->get_ref<const std::string&>(), context.workshop.engine.options().context);
  return tokenizer.encode_document(prompt->get_ref<const std::string&>());
}

std::vector<Tokens> read_prompts(const Context& context, const Fields& body) {
  const Json* given = body.find("prompt");
  if (!given || !given->is_array() || given->empty() || given->front().is_number())
    return {read_prompt(context, body, given)};
  if (std::ssize(*given) * read_choices(body) > kMostChoices)
    body.reject("prompt", fmt::format("asks for more than {} replies, with 'n'", kMostChoices));
  std::vector<Tokens> prompts;
  for (const Json& prompt : *given) prompts.push_back(read_prompt(context, body, &prompt));
  return prompts;
}

}  // namespace

void add_completions(http::Router& router, const Context& context) {
  router.add("POST", "/v1/completions", [&context](const std::shared_ptr<http::Exchange>& exchange) {
    const Json json = body_of(exchange->request());
    const Fields body(json);
    if (!body.string("suffix").value_or("").empty()) body.reject("suffix", "is not supported");
    Turn turn = read_turn(context, exchange->request(), body);
    const bool echo = body.boolean("echo").value_or(false);
    if (!body.has("max_tokens") && !turn.request.max_tokens) turn.request.max_tokens = kUsualMaxTokens;
    turn.request.sampling.top_logprobs = body.integer("logprobs", 0, 20);
    turn.request.score_prompt = echo && turn.request.sampling.top_logprobs;
    chat::ReplyShape shape;
    read_answer_shape(body, shape);
    set_shape(context, turn, std::move(shape));
    std::vector<Turn> turns;
    for (Tokens& prompt : read_prompts(context, body)) {
      const int most = context.workshop.engine.options().context;
      if (std::ssize(prompt) > most) refuse_long_prompt(prompt.size(), most);  // Before it is copied for each choice.
      if (turn.record) {
        turn.record->raw = true;
        turn.record->conversation.messages.push_back({"user", context.workshop.prompter.tokenizer().decode(prompt)});
      }
      turn.request.prompt = std::move(prompt);
      add_choices(turn, read_choices(body), turns);
    }
    auto writer =
        std::make_shared<CompletionWriter>(exchange, body, turns, context.workshop.prompter.tokenizer(), echo);
    start_turns(context, exchange, std::move(turns), std::move(writer));
  });
}

}  // namespace giveway::api
