#pragma once

#include "chat/call_format.h"
#include "chat/conversation.h"

namespace giveway::chat {

/// The format of a template, from what it wrote for a call of the tool `name`.
CallFormat call_format_in(std::string_view rendered, std::string_view name);

/// The conversation as a template of that format can take it. For kGeneric, tools, calls and results all become the
/// text of ordinary turns.
Conversation fit_tools(Conversation conversation, CallFormat format);

}  // namespace giveway::chat
