#pragma once

#include <string>
#include <vector>

#include "base/fields.h"

namespace giveway::chat {

struct Message {
  std::string role;  ///< system, user, assistant or tool
  std::string content;
  /// What templates read beside those: name, tool_calls, tool_call_id and reasoning_content.
  Json extras = Json::object();
  bool trained = true;  ///< For an assistant's turn in a training row.
};

/// What every wire dialect and every form of training row comes down to.
struct Conversation {
  std::vector<Message> messages;
  Json tools;      ///< Null, or an array that is not empty.
  Json variables;  ///< Null, or more variables for the template.
};

/// Reads the array `key` of messages in OpenAI's form.
std::vector<Message> read_messages(const Fields& holder, std::string_view key);

/// Reads `messages`, `tools` and `chat_template_kwargs`.
Conversation read_conversation(const Fields& holder);

}  // namespace giveway::chat
