#pragma once

#include "chat/conversation.h"
#include "chat/reply_shape.h"

namespace giveway::api {

/// Reads `system`, `messages`, `tools` and `thinking` in Anthropic's form.
chat::Conversation read_anthropic_conversation(const Fields& body);

/// Reads `tool_choice` and the output's format.
chat::ReplyShape read_anthropic_shape(const Fields& body);

}  // namespace giveway::api
