#pragma once

#include "chat/reply_shape.h"

// The fields that say what a reply may hold. Where one dialect nests an object's fields under its type's name and
// another does not, these take both.
namespace giveway::api {

/// OpenAI's `tool_choice` and `parallel_tool_calls`.
void read_tool_choice(const Fields& body, chat::ReplyShape& shape);

/// Refuses a `tool_choice` that the tools cannot meet.
void check_tool_choice(const Fields& body, const std::vector<chat::Tool>& tools, const chat::ReplyShape& shape);

/// A format of type `text`, `json_object` or `json_schema`.
void read_format(const Fields& format, chat::ReplyShape& shape);

/// `response_format`, and llama-server's `json_schema` and `grammar`.
void read_answer_shape(const Fields& body, chat::ReplyShape& shape);

}  // namespace giveway::api
