#include "api/llama/train_dir.h"
#include "api/routes.h"
#include "api/turns/request.h"
#include "api/wire.h"

namespace giveway::api {
namespace {

Json tokenize(const Context& context, const Fields& body) {
  const text::Tokenizer& tokenizer = context.base.tokenizer();
  std::string text = body.required_string("content");
  if (!body.boolean("parse_special").value_or(true)) text = tokenizer.as_text(text);
  const Tokens tokens =
      body.boolean("add_special").value_or(false) ? tokenizer.encode_document(text) : tokenizer.encode(text);
  if (!body.boolean("with_pieces").value_or(false)) return {{"tokens", tokens}};
  Json pieces = Json::array();
  for (const Token token : tokens) {
    const std::string bytes(tokenizer.bytes(token));
    const bool whole = Json::parse(to_text(bytes)) == bytes;
    pieces.push_back(
        {{"id", token}, {"piece", whole ? Json(bytes) : Json(std::vector<unsigned char>(bytes.begin(), bytes.end()))}});
  }
  return {{"tokens", pieces}};
}

Json detokenize(const Context& context, const Fields& body) {
  const Json* tokens = body.array("tokens");
  if (!tokens) body.reject("tokens", "is required");
  return {{"content", context.base.tokenizer().decode(read_tokens(context.base, body, "tokens", *tokens))}};
}

Json apply_template(const Context& context, const Fields& body) {
  const bool open = body.boolean("add_generation_prompt").value_or(true);
  chat::Conversation conversation = chat::read_conversation(body);
  // As in llama-server, a name that is not known is no error.
  if (const auto adapter = context.base.adapters().find(body.string("model").value_or("")))
    conversation.default_system(adapter->instruction);
  return {{"prompt", text::Tokenizer::unmarked(context.base.prompter().render(conversation, open))}};
}

Json props(const Context& context, const Fields&) {
  const chat::Prompter& prompter = context.base.prompter();
  const catalog::Limits& limits = context.base.limits();
  const auto spelled = [&](std::optional<Token> token) { return token ? prompter.tokenizer().bytes(*token) : ""; };
  const auto& chat_template = prompter.chat_template();
  const model::UsualSampling& usual = context.base.config().sampling;
  const Json sampling = {{"temperature", usual.temperature},
                         {"top_k", usual.top_k},
                         {"top_p", usual.top_p},
                         {"min_p", usual.min_p},
                         {"repeat_penalty", usual.repeat_penalty}};
  return {{"default_generation_settings", {{"n_ctx", limits.context}, {"params", sampling}}},
          {"total_slots", limits.parallel},
          {"model_alias", context.base.name()},
          {"model_path", context.base.name()},
          {"modalities", {{"vision", false}, {"audio", false}}},
          {"chat_template", chat_template ? chat_template->source() : ""},
          {"bos_token", spelled(prompter.tokenizer().bos())},
          {"eos_token", spelled(prompter.tokenizer().eos())},
          {"build_info", "giveway-" GIVEWAY_VERSION}};
}

Json load_adapter(const Context& context, const Fields& body) {
  const Path path = in_train_dir(context.job_context, body, "name");
  const auto adapter =
      context.base.adapters().instantiate(formats::read_gguf_adapter(path, context.base.config().interleaved_head()));
  return {{"id", context.slots.add(path.string(), adapter, 0)}};
}

Json unload_adapter(const Context& context, const Fields& body) {
  const std::optional<int> id = body.integer("id", 0);
  if (!id) body.reject("id", "is required");
  return {{"success", true}, {"retired", context.slots.remove(*id)}, {"id", *id}};
}

}  // namespace

void add_llama_server(http::Router& router, const Context& context) {
  const auto add = [&](const char* method, const char* path, Json (*answer)(const Context&, const Fields&)) {
    router.add(method, path, json_route([&context, answer](const http::Request& request) {
                 return answer(context, Fields(body_of(request)));
               }));
  };
  add("POST", "/tokenize", tokenize);
  add("POST", "/detokenize", detokenize);
  add("POST", "/apply-template", apply_template);
  add("GET", "/props", props);
  add("POST", "/lora-adapters/load", load_adapter);
  add("POST", "/lora-adapters/unload", unload_adapter);
  router.add("GET", "/lora-adapters", json_route([&context](const http::Request&) { return context.slots.list(); }));
  router.add("POST", "/lora-adapters", json_route([&context](const http::Request& request) -> Json {
               context.slots.set_scales(body_of(request));
               return {{"success", true}};
             }));
}

}  // namespace giveway::api
