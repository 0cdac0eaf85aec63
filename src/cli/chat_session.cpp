#include "cli/chat_session.h"

#include <iostream>

#include "base/strings.h"
#include "cli/image_files.h"
#include "client/interrupt.h"
#include "client/output.h"
#include "client/reply.h"
#include "client/request.h"
#include "client/terminal.h"

namespace giveway::cli {
namespace {

using client::field;
using client::number_at;
using client::print_note;
using client::set_if_given;
using client::text_at;

std::string counted_turns(int turns) { return fmt::format("{} turn{}", turns, turns == 1 ? "" : "s"); }

/// The model of that name, or else the one that answers a request that names none.
Json fetch_model(const client::Server& server, const std::optional<std::string>& name) {
  if (name) return server.get("/v1/models/" + client::url_escape(*name));
  const Json models = server.get("/v1/models");
  return field(models, "data.0");
}

/// Other servers name no task.
bool can_chat(const Json& model) { return field(model, "task").is_null() || field(model, "task") == "generate"; }

/// A reply names its adapter without the base, and another base may have an adapter of that name.
std::string address_of(const client::Server& server, const std::string& answered,
                       const std::optional<std::string>& asked) {
  if (!asked || *asked == answered) return answered;
  try {
    const Json model = fetch_model(server, asked);
    const std::string base = text_at(model, field(model, "parent").is_null() ? "id" : "parent");
    return base == answered ? answered : base + "/" + answered;
  } catch (const Error& error) {
    if (error.fault() != Fault::kNotFound) throw;
    return answered;  // What was asked for is gone by now.
  }
}

}  // namespace

void ChatSession::Reply::read(const Json& completion) {
  id = text_at(completion, "id");
  model = text_at(completion, "giveway.adapter");
  if (model.empty()) model = text_at(completion, "model");
  if (std::string reason = text_at(completion, "choices.0.finish_reason"); !reason.empty())
    finish_reason = std::move(reason);
  reply_tokens = static_cast<int>(number_at(completion, "usage.completion_tokens").value_or(reply_tokens));
  total_tokens = static_cast<int>(number_at(completion, "usage.total_tokens").value_or(total_tokens));
}

ChatSession::ChatSession(const client::Server& server, const ChatOptions& options)
    : server_(server), options_(options), model_(options.model), stores_(options.store) {
  start_again();
  for (const std::string& path : options.images) attach_image(path);
}

void ChatSession::resume(const std::string& id, bool shows_last_turn) {
  StoredChat stored = fetch_stored_chat(server_, id);
  history_ = std::move(stored.history);
  if (options_.system) history_.set_system(*options_.system);
  if (!model_) model_ = text_at(stored.turn, "model");
  stores_ = true;
  conversation_id_ = text_at(stored.turn, "giveway.conversation");
  Reply& reply = last_.emplace(Reply{});
  reply.read(stored.turn);
  reply.asked_model = text_at(stored.turn, "model");
  reply.is_corrected = !text_at(stored.turn, "giveway.feedback.correction").empty();
  print_note(fmt::format("Continuing {} after {}, with {}. New turns are stored too.", conversation_id_,
                         counted_turns(history_.turns()), *model_));
  if (!shows_last_turn) return;
  const Json& messages = history_.messages();
  for (std::size_t index = std::max<std::size_t>(messages.size(), 2) - 2; index < messages.size(); ++index)
    print_note(fmt::format("{}: {}", text_at(messages[index], "role"), text_at(messages[index], "content")));
}

void ChatSession::start_again() {
  conversation_id_ = random_id("conv-");
  history_ = {};
  if (options_.system) history_.set_system(*options_.system);
  last_.reset();
}

void ChatSession::attach_image(const std::string& path) {
  images_.push_back({{"type", "image_url"}, {"image_url", {{"url", image_data_url(path)}}}});
}

void ChatSession::say(const std::string& prompt) {
  Json question = client::message("user", prompt);
  if (Json parts = std::exchange(images_, Json::array()); !parts.empty()) {
    parts.push_back({{"type", "text"}, {"text", prompt}});
    question["content"] = std::move(parts);
  }
  ChatHistory kept = history_;
  int dropped = lacks_room() ? kept.drop_oldest() : 0;
  std::optional<Reply> reply;
  while (!reply) {
    try {
      reply = ask(kept, question);
    } catch (const Error& error) {
      if (error.code() != "context_length_exceeded" || kept.turns() == 0) throw;
      dropped += kept.drop_oldest();
    }
  }
  if (dropped > 0) {
    print_note(fmt::format("The context was full, so the model no longer sees the oldest {}.",
                           dropped == 1 ? "turn" : counted_turns(dropped)));
  }
  if (reply->finish_reason == "length" && reply->total_tokens > 0 && reply->reply_tokens != options_.max_tokens)
    print_note(fmt::format("The reply was cut after {} tokens, at the end of the context.", reply->reply_tokens));
  kept.add(question, reply->text);
  history_ = std::move(kept);
  last_ = std::move(reply);
}

bool ChatSession::lacks_room() const {
  constexpr int kUsualReplyTokens = 512;
  if (!last_ || last_->total_tokens == 0) return false;
  Json model;
  try {
    model = fetch_model(server_, model_);
  } catch (const Error&) {
    return false;  // If it matters, the turn itself fails and says why.
  }
  const int context = static_cast<int>(number_at(model, "max_model_len").value_or(0));
  const int room = std::min(options_.max_tokens.value_or(kUsualReplyTokens), context / 4);
  return context > 0 && last_->total_tokens + room > context;
}

Json ChatSession::turn_metadata() const { return {{"giveway_conversation", conversation_id_}}; }

ChatSession::Reply ChatSession::ask(const ChatHistory& history, const Json& question) const {
  Json request = {{"messages", history.messages()}};
  request["messages"].push_back(question);
  set_if_given(request, "model", model_);
  set_if_given(request, "temperature", options_.temperature);
  set_if_given(request, "max_tokens", options_.max_tokens);
  if (stores_) request.update({{"store", true}, {"metadata", turn_metadata()}});
  Reply reply = options_.json ? print_whole(request) : print_streamed(std::move(request));
  reply.asked_model = model_;
  return reply;
}

ChatSession::Reply ChatSession::print_whole(const Json& request) const {
  const Json completion = server_.post("/v1/chat/completions", request);
  std::cout << completion.dump(-1, ' ', /*ensure_ascii=*/true) << '\n' << std::flush;
  Reply reply;
  reply.read(completion);
  reply.text = text_at(completion, "choices.0.message.content");
  return reply;
}

/// Any thought goes to stderr. Ctrl-C cuts the reply short.
ChatSession::Reply ChatSession::print_streamed(Json request) const {
  request["stream"] = true;
  request["stream_options"] = {{"include_usage", true}};
  Reply reply;
  bool thinking = false;
  const client::Interrupt interrupt;
  server_.stream("/v1/chat/completions", request, [&](const Json& chunk) {
    const std::string thought = text_at(chunk, "choices.0.delta.reasoning_content");
    const std::string piece = text_at(chunk, "choices.0.delta.content");
    thinking = thinking || !thought.empty();
    std::cerr << client::printable(thought) << (!piece.empty() && std::exchange(thinking, false) ? "\n\n" : "");
    std::cout << client::printable(piece) << std::flush;
    reply.read(chunk);
    reply.text += piece;
    return !interrupt.raised();
  });
  client::print_line();
  return reply;
}

/// A turn that was not stored goes to the server now, with its feedback.
void ChatSession::judge(Json feedback) {
  if (!last_) refuse("There is no reply to judge yet.");
  if (last_->is_corrected && feedback.contains("rating"))
    refuse("The last reply has a correction, which a rating would replace. It stays, and /fix TEXT changes it.");
  feedback["id"] = last_->id;
  try {
    server_.post("/v1/feedback", feedback);
  } catch (const Error& error) {
    if (error.fault() != Fault::kNotFound) throw;
    feedback.update({{"id", nullptr},
                     {"model", address_of(server_, last_->model, last_->asked_model)},
                     {"messages", history_.messages()},
                     {"metadata", turn_metadata()},
                     {"finish_reason", last_->finish_reason == "stop" ? "stop" : "length"}});
    last_->id = text_at(server_.post("/v1/feedback", feedback), "id");
  }
  if (feedback.contains("correction")) {
    history_.correct_last_reply(feedback["correction"]);
    last_->is_corrected = true;
  }
  print_note("Stored, with the conversation so far.");
}

void ChatSession::list_models() const {
  const Json models = server_.get("/v1/models");
  print_note(
      fmt::format("Talking to {}. /model NAME changes to one of:", model_.value_or(text_at(models, "data.0.id"))));
  for (const Json& model : field(models, "data")) {
    if (can_chat(model)) print_note("  " + text_at(model, "id"));
  }
}

void ChatSession::use_model(const std::string& name) {
  if (!can_chat(fetch_model(server_, name))) refuse("'{}' is not a chat model. /model lists those.", name);
  model_ = name;
  print_note(fmt::format("Talking to {}, with the conversation so far.", name));
}

}  // namespace giveway::cli
