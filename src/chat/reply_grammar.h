#pragma once

#include <optional>
#include <string>

#include "chat/reply_shape.h"
#include "text/tokenizer.h"

namespace giveway::chat {

/// The Lark that holds a reply to its shape, or nothing if it is free. Thinking is always free.
std::optional<std::string> reply_grammar(const ReplyShape& shape, const text::Tokenizer& tokenizer);

}  // namespace giveway::chat
