#include <algorithm>

#include "api/openai/writer.h"
#include "api/routes.h"
#include "api/wire.h"

namespace giveway::api {
namespace {

constexpr int kUsualMaxTokens = 16;

class CompletionWriter : public OpenAiWriter {
 public:
  CompletionWriter(const std::shared_ptr<http::Exchange>& exchange, const Fields& body, const Turn& turn,
                   const text::Tokenizer& tokenizer, bool echo)
      : OpenAiWriter({"cmpl-", "text_completion", "text_completion"}, exchange, body, turn.model),
        tokenizer_(tokenizer),
        scored_(turn.request.sampling.top_logprobs.has_value()),
        echo_(echo ? turn.request.prompt : Tokens()) {}

 private:
  Json whole(const Piece& piece) override { return chunk(piece); }

  Json chunk(const Piece& piece) override {
    const Tokens echo = std::exchange(echo_, {});
    Json logprobs;
    if (scored_) {
      for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) logprobs[key] = Json::array();
      if (!echo.empty()) add_token(echo.front(), nullptr, logprobs);  // Nothing predicts the first token.
      for (const auto* choices : {&piece.prompt_scores, &piece.tokens}) {
        for (const infer::Choice& choice : *choices) add_token(choice.token, &choice, logprobs);
      }
    }
    return {{"text", tokenizer_.decode(echo) + piece.text}, {"logprobs", logprobs}};
  }

  void add_token(Token token, const infer::Choice* choice, Json& logprobs) {
    const std::string_view bytes = tokenizer_.bytes(token);
    Json likeliest;
    if (choice) {
      likeliest = Json::object();
      for (const infer::Scored& other : choice->likeliest)
        likeliest.emplace(std::string(tokenizer_.bytes(other.token)), other.logprob);
      likeliest.emplace(std::string(bytes), choice->logprob);
    }
    logprobs["tokens"].push_back(bytes);
    logprobs["token_logprobs"].push_back(choice ? Json(choice->logprob) : Json());
    logprobs["top_logprobs"].push_back(likeliest);
    logprobs["text_offset"].push_back(offset_);
    offset_ += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  const text::Tokenizer& tokenizer_;
  bool scored_;
  Tokens echo_;                ///< Until it has been sent.
  std::ptrdiff_t offset_ = 0;  ///< In characters.
};

/// The prompt is the caller's own template, so the control tokens that it spells count.
Tokens read_prompt(const Context& context, const Fields& body) {
  const Json* prompt = body.find("prompt");
  if (prompt && prompt->is_array() && !prompt->empty() && !prompt->front().is_number()) {
    if (prompt->size() > 1)
      body.reject("prompt", "must be one text or one array of tokens. Send a request for each prompt");
    prompt = &prompt->front();
  }
  if (prompt && prompt->is_array()) return read_tokens(context, body, "prompt", *prompt);
  if (!prompt || !prompt->is_string()) body.reject("prompt", "must be a string or an array of tokens");
  return context.workshop.prompter.tokenizer().encode_document(prompt->get_ref<const std::string&>());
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
    turn.request.prompt = read_prompt(context, body);
    auto writer = std::make_unique<CompletionWriter>(exchange, body, turn, context.workshop.prompter.tokenizer(), echo);
    start_turn(context, exchange, std::move(turn), std::move(writer));
  });
}

}  // namespace giveway::api
