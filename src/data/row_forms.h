#pragma once

#include <string>
#include <variant>

#include "chat/conversation.h"

namespace giveway::data {

/// Text that the model goes on from, and text that it learns. No template is involved.
struct Plain {
  std::string context;
  std::string text;
};

/// Two conversations that differ in their last turn, which is the only one that is trained.
struct Pair {
  chat::Conversation preferred;
  chat::Conversation other;
};

using Row = std::variant<chat::Conversation, Plain, Pair>;

constexpr std::string_view kKnownForms =
    "A row needs 'messages', 'conversations', 'instruction' and 'output', 'prompt' and 'completion', 'question' and "
    "'answer', 'text', 'chosen' and 'rejected', or 'preferred_output' and 'non_preferred_output'.";

/// Whether an object has all the keys of some form.
bool names_a_form(const Json& row);

/// A prompt and its completion are a user's and an assistant's turn if the model `chats`, and else plain text.
Row read_row(const Json& row, bool chats);

}  // namespace giveway::data
