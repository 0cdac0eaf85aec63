#include "api/responses/writer.h"
#include "api/routes.h"
#include "api/turns/shape_fields.h"
#include "api/wire.h"
#include "base/error.h"

namespace giveway::api {
namespace {

/// To ignore these would lose a part of the conversation, or the reply.
void refuse_unsupported(const Fields& body) {
  if (body.has("conversation")) body.reject("conversation", "is not supported. Use 'previous_response_id'");
  if (body.has("prompt")) body.reject("prompt", "is not supported. Send its text as 'instructions'");
  if (body.boolean("background").value_or(false)) body.reject("background", "is not supported. Use 'stream'");
}

void respond(const Context& context, const std::shared_ptr<http::Exchange>& exchange,
             const std::shared_ptr<RecentResponses>& recent) {
  const Json json = body_of(exchange->request());
  const Fields body(json);
  refuse_unsupported(body);
  Turn turn = read_turn(context, exchange->request(), body);
  ResponseInput input = read_response_input(body, *recent);
  chat::ReplyShape shape;
  read_tool_choice(body, shape);
  check_tool_choice(body, input.conversation.tools, shape);
  read_format(body.object("text").object("format"), shape);
  const chat::Conversation conversation = std::exchange(input.conversation, {});
  const auto writer = std::make_shared<ResponseWriter>(
      exchange, body, turn.model, context.workshop.model.config.sampling, std::move(input), recent);
  try {
    set_conversation(context, turn, conversation, std::move(shape));
    start_turns(context, exchange, {turn}, writer);
  } catch (const Error& error) {
    // Codex compacts a conversation only when the stream itself tells of the overflow.
    if (!writer->streams() || error.code() != "context_length_exceeded") throw;
    exchange->post([writer, failure = failure_of(error)] {
      writer->begin();
      writer->fail(failure);
    });
  }
}

}  // namespace

void add_responses(http::Router& router, const Context& context) {
  const auto recent = std::make_shared<RecentResponses>();
  router.add("POST", "/v1/responses", [&context, recent](const std::shared_ptr<http::Exchange>& exchange) {
    respond(context, exchange, recent);
  });
  router.add("GET", "/v1/responses/*",
             json_route([recent](const http::Request& request) { return recent->response(request.wildcard); }));
  router.add("DELETE", "/v1/responses/*", json_route([&context, recent](const http::Request& request) -> Json {
               store::Conversations& stored = context.recorder.conversations();
               const bool was_stored =
                   context.workshop.store.database().get(store::Table::kTurns, request.wildcard).has_value();
               if (was_stored) stored.remove_turn(request.wildcard);
               if (!was_stored || recent->has(request.wildcard)) recent->remove(request.wildcard);
               return deleted(request.wildcard, "response");
             }));
}

}  // namespace giveway::api
