#pragma once

#include <string>
#include <vector>

#include "api/context.h"
#include "base/fields.h"
#include "http/message.h"

namespace giveway::api {

/// The most replies that one request may ask for.
constexpr int kMostChoices = 128;

/// A turn as a dialect asks for it.
struct ParsedTurn {
  catalog::Base* base = nullptr;
  engine::TurnRequest request;
  std::string model;  ///< The name that answers.
  std::vector<std::string> stops;
  std::shared_ptr<const chat::ReplyShape> shape;
  std::shared_ptr<learn::Record> record;  ///< Null unless it is to be stored. A request's turns share it.
};

/// Reads what the dialects spell alike: the model, adapters, priority, sampling, stops and the reply's length.
ParsedTurn read_turn(const Context& context, const http::Request& request, const Fields& body);

/// Gives the turn its shape, and the grammar that holds its reply to that.
void set_shape(ParsedTurn& turn, chat::ReplyShape shape);
/// The same, and the conversation's prompt.
void set_conversation(ParsedTurn& turn, const chat::Conversation& conversation, chat::ReplyShape shape);

/// Adds `count` turns like this one, each with its own seed and its own place in the grammar.
void add_choices(const ParsedTurn& turn, int count, std::vector<ParsedTurn>& turns);

/// Refuses anything in the array but the ids of the model's tokens.
Tokens read_tokens(const catalog::Base& base, const Fields& body, std::string_view key, const Json& array);

}  // namespace giveway::api
