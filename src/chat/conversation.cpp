#include "chat/conversation.h"

#include "base/error.h"

namespace giveway::chat {
namespace {

std::string read_content(const Fields& message) {
  const Json* content = message.find("content");
  if (!content || content->is_string()) return message.string("content").value_or("");
  if (!content->is_array()) message.reject("content", "must be a string or an array of text parts");
  std::string text;
  for (std::size_t i = 0; i < content->size(); ++i) {
    const Fields part((*content)[i], fmt::format("{}[{}]", message.path("content"), i));
    const std::string type = part.string("type").value_or("text");
    if (type != "text" && type != "refusal")
      part.reject("type", fmt::format("is '{}', and this model takes only text", type));
    text += (i > 0 ? "\n" : "") + part.required_string(type);
  }
  return text;
}

/// Templates want arguments as an object. Those of a call that was cut short stay the string that they are.
Json with_parsed_arguments(const Json& calls, const std::string& path) {
  Json parsed = calls;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Fields function = Fields(calls[i], fmt::format("{}[{}]", path, i)).object("function");
    function.required_string("name");
    const Json* arguments = function.find("arguments");
    if (!arguments || !arguments->is_string()) continue;
    try {
      parsed[i]["function"]["arguments"] = parse_json(arguments->get<std::string>(), "arguments");
    } catch (const Error&) {
      continue;
    }
  }
  return parsed;
}

Message read_message(const Fields& fields) {
  Message message{.role = fields.required_string("role"), .content = read_content(fields)};
  fields.one_of("role", {"system", "developer", "user", "assistant", "tool"});
  if (message.role == "developer") message.role = "system";
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (const auto value = fields.string(key)) message.extras[key] = *value;
  }
  if (const Json* calls = fields.array("tool_calls"); calls && !calls->empty()) {
    message.extras["tool_calls"] = with_parsed_arguments(*calls, fields.path("tool_calls"));
  }
  message.trained = fields.integer("weight", 0, 1).value_or(1) == 1 && fields.boolean("train").value_or(true);
  return message;
}

}  // namespace

std::vector<Message> read_messages(const Fields& holder, std::string_view key) {
  const Json* list = holder.array(key);
  if (!list || list->empty()) holder.reject(key, "must be an array of at least one message");
  std::vector<Message> messages;
  for (std::size_t i = 0; i < list->size(); ++i) {
    messages.push_back(read_message(Fields((*list)[i], fmt::format("{}[{}]", holder.path(key), i))));
  }
  return messages;
}

Conversation read_conversation(const Fields& holder) {
  Conversation conversation{.messages = read_messages(holder, "messages"),
                            .variables = holder.object("chat_template_kwargs").json()};
  if (const Json* tools = holder.array("tools"); tools && !tools->empty()) conversation.tools = *tools;
  return conversation;
}

}  // namespace giveway::chat
