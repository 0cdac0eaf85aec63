#include "api/openai/writer.h"
#include "api/routes.h"
#include "api/wire.h"

namespace giveway::api {
namespace {

class ChatWriter : public OpenAiWriter {
 public:
  ChatWriter(const std::shared_ptr<http::Exchange>& exchange, const Fields& body, const Turn& turn,
             const text::Tokenizer& tokenizer)
      : OpenAiWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, exchange, body, turn.model),
        tokenizer_(tokenizer),
        scored_(turn.request.sampling.top_logprobs.has_value()) {}

 private:
  Json opening() override { return {{"delta", {{"role", "assistant"}, {"content", ""}}}, {"logprobs", nullptr}}; }

  Json chunk(const Piece& piece) override {
    return {{"delta", piece.text.empty() ? Json::object() : Json({{"content", piece.text}})},
            {"logprobs", piece.tokens.empty() ? Json() : logprobs(piece)}};
  }

  Json whole(const Piece& piece) override {
    return {{"message", {{"role", "assistant"}, {"content", piece.text}, {"refusal", nullptr}}},
            {"logprobs", logprobs(piece)}};
  }

  Json logprobs(const Piece& piece) const {
    if (!scored_) return nullptr;
    const auto entry = [this](Token token, float logprob) -> Json {
      const std::string_view bytes = tokenizer_.bytes(token);
      return {
          {"token", bytes}, {"logprob", logprob}, {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    };
    Json content = Json::array();
    for (const infer::Choice& choice : piece.tokens) {
      Json& likeliest = content.emplace_back(entry(choice.token, choice.logprob))["top_logprobs"] = Json::array();
      for (const infer::Scored& other : choice.likeliest) likeliest.push_back(entry(other.token, other.logprob));
    }
    return {{"content", content}, {"refusal", nullptr}};
  }

  const text::Tokenizer& tokenizer_;
  bool scored_;
};

/// To ignore these would give an answer that looks right and is not what was asked for.
void refuse_unsupported(const Fields& body) {
  const Json* tools = body.array("tools");
  if (tools && !tools->empty() && body.json().value("tool_choice", Json()) != "none")
    body.reject("tools", "is not supported: replies are plain text");
  if (body.object("response_format").string("type").value_or("text") != "text")
    body.reject("response_format", "is not supported: replies are plain text");
  for (const char* key : {"grammar", "json_schema"}) {
    if (body.has(key) && *body.find(key) != "") body.reject(key, "is not supported: replies are plain text");
  }
}

}  // namespace

void add_chat_completions(http::Router& router, const Context& context) {
  router.add("POST", "/v1/chat/completions", [&context](const std::shared_ptr<http::Exchange>& exchange) {
    const Json json = body_of(exchange->request());
    const Fields body(json);
    const chat::Prompter& prompter = context.workshop.prompter;
    refuse_unsupported(body);
    Turn turn = read_turn(context, exchange->request(), body);
    const int likeliest = body.integer("top_logprobs", 0, 20).value_or(0);
    if (body.boolean("logprobs").value_or(likeliest > 0)) turn.request.sampling.top_logprobs = likeliest;
    turn.request.prompt = prompter.prompt(chat::read_conversation(body));
    turn.starts_text = true;
    auto writer = std::make_unique<ChatWriter>(exchange, body, turn, prompter.tokenizer());
    start_turn(context, exchange, std::move(turn), std::move(writer));
  });
}

}  // namespace giveway::api
