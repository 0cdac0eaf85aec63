#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"
#include "base/strings.h"
#include "jobs/courtesy.h"
#include "jobs/evaluation.h"
#include "learn/harvest.h"

namespace giveway::api {
namespace {

constexpr std::size_t kMostCandidates = 16;

/// Stores a turn that comes with its feedback, and returns its id.
std::string keep_given(const Context& context, const Fields& body) {
  learn::Record record{.id = random_id("chatcmpl-"),
                       .route = "/v1/feedback",
                       .model = body.string("model").value_or(context.names.base()),
                       .adapter = context.names.adapter_for(body.string("model")),
                       .metadata = read_metadata(body),
                       .conversation = chat::read_conversation(body)};
  std::vector<chat::Message>& messages = record.conversation.messages;
  if (messages.size() < 2 || messages.back().role != "assistant")
    body.reject("messages", "must end with the assistant's reply, after what it answered");
  record.replies = {{messages.back(), body.one_of("finish_reason", {"stop", "length", "tool_calls"}).value_or("stop")}};
  messages.pop_back();
  record.conversation.continues = false;
  context.recorder.keep(record);
  return record.id;
}

Json give_feedback(const Context& context, const Fields& body) {
  const std::optional<std::string> rating = body.one_of("rating", {"good", "bad"});
  const std::optional<std::string> correction = body.string("correction");
  if (!rating && !correction) body.reject("rating", "or 'correction' is required");
  if (correction && trim(*correction).empty())
    body.reject("correction", "is empty. Give the reply as it should have been");
  if (correction && rating == "good")
    body.reject("rating", "is 'good', and yet there is a 'correction'. Send only one");
  const int choice = body.integer("choice", 0).value_or(0);

  const bool given = body.has("messages") && !body.has("id");
  if (given && choice > 0) body.reject("choice", "is past the turn's replies");
  const std::string id = given ? keep_given(context, body) : body.required_string("id");
  store::Conversations& stored = context.recorder.conversations();
  if (choice >= std::ssize(stored.turn(id).at("choices"))) body.reject("choice", "is past the turn's replies");
  const Json feedback = {{"rating", rating.value_or("bad")},
                         {"correction", or_null(correction)},
                         {"choice", choice},
                         {"created_at", unix_seconds()}};
  const Json about = stored.set_feedback(id, feedback).at("giveway");
  if (context.rule) context.rule->wake();
  Json reply = {{"id", id},
                {"object", "feedback"},
                {"conversation", about.at("conversation")},
                {"held_out", about.at("held_out")}};
  reply.update(feedback);
  return reply;
}

Json make_file(const Context& context, const Fields& body) {
  const learn::Selection selection{.pairs = body.one_of("method", {"supervised", "dpo"}) == "dpo",
                                   .holds_out = body.boolean("hold_out").value_or(true),
                                   .metadata = read_metadata(body)};
  const jobs::Workshop& workshop = context.workshop;
  return learn::harvest(context.recorder.conversations(), workshop.store, selection,
                        jobs::Courtesy(workshop.engine, workshop.pacing));
}

Json evaluate(const Context& context, const Fields& body, const std::function<void()>& between) {
  const std::string file = context.workshop.store.file(body.required_string("file")).at("id");
  const Json* models = body.array("models");
  if (!models || models->empty() || models->size() > kMostCandidates || !std::ranges::all_of(*models, &Json::is_string))
    body.reject("models", fmt::format("must be an array of 1 to {} names", kMostCandidates));
  std::vector<jobs::Candidate> candidates;
  for (const Json& model : *models) candidates.emplace_back(model, context.names.adapter_for(model.get<std::string>()));
  return jobs::evaluate(context.workshop, file, candidates, between);
}

}  // namespace

void add_learning(http::Router& router, const Context& context) {
  router.add("POST", "/v1/feedback", json_route([&context](const http::Request& request) {
               const Json json = body_of(request);
               return give_feedback(context, Fields(json));
             }));
  router.add("POST", "/v1/files/from_conversations", json_route([&context](const http::Request& request) {
               const Json json = body_of(request);
               const Errand errand(context.errands);
               return make_file(context, Fields(json));
             }));
  router.add("POST", "/v1/evaluations", [&context](const std::shared_ptr<http::Exchange>& exchange) {
    const Json json = body_of(exchange->request());
    const Errand errand(context.errands);
    exchange->send({.body = to_text(evaluate(context, Fields(json), errand.while_wanted(*exchange)))});
  });
}

}  // namespace giveway::api
