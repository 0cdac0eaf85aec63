#pragma once

#include <map>

#include "api/responses/recent.h"
#include "chat/conversation.h"

namespace giveway::api {

struct ResponseInput {
  chat::Conversation conversation;
  Json items;  ///< All that the conversation is made of, but the instructions.
  /// The namespace of each tool that has one, by the name that the model sees.
  std::map<std::string, std::string> namespaces;
};

/// Reads `instructions`, `previous_response_id`, `input`, `tools` and `reasoning`.
ResponseInput read_response_input(const Fields& body, const RecentResponses& recent);

/// The conversation of a recent response, through its own reply.
chat::Conversation conversation_of(const std::string& response_id, const RecentResponses& recent);

}  // namespace giveway::api
