#include "chat/tool_turns.h"

#include <fmt/format.h>

namespace giveway::chat {
namespace {

/// With Python's spaces, as models have seen JSON and as the grammar has them write it.
std::string spaced(const Json& value) {
  if (!value.is_structured()) return to_text(value);
  std::string text;
  for (const auto& item : value.items()) {
    text += text.empty() ? "" : ", ";
    text += (value.is_object() ? to_text(item.key()) + ": " : "") + spaced(item.value());
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

std::string tagged(const std::string& json) { return fmt::format("{}\n{}\n{}", kCallTag, json, kCallEndTag); }

std::string explanation(const std::vector<Tool>& tools) {
  std::string text = "You can call these tools:\n";
  for (const Tool& tool : tools) text += spaced(tool.shown.at("function")) + "\n";
  return text + "\nTo call one, write this and wait for its result:\n" +
         tagged(R"({"name": "the tool's name", "arguments": {"a parameter": "its value"}})");
}

Conversation as_plain_turns(const Conversation& conversation) {
  Conversation plain{.variables = conversation.variables};
  std::vector<Message>& messages = plain.messages;
  bool after_result = false;
  for (Message message : conversation.messages) {
    for (const Json& call : message.calls()) {
      message.content += (message.content.empty() ? "" : "\n") + tagged(spaced(call.at("function")));
    }
    message.extras.erase("tool_calls");
    const bool result = message.role == "tool";
    if (result) message = {"user", fmt::format("<tool_response>\n{}\n</tool_response>", message.content)};
    if (std::exchange(after_result, result) && message.role == "user") {
      messages.back().content += "\n" + message.content;
    } else {
      messages.push_back(std::move(message));
    }
  }
  if (!conversation.tools.empty()) {
    const auto first = std::ranges::find_if(messages, [](const Message& message) { return message.role != "system"; });
    messages.insert(first, {"system", explanation(conversation.tools)});
  }
  return plain;
}

/// Mistral's templates insist on nine letters or digits.
void shorten_id(Json& id) {
  const std::string& given = id.get_ref<const std::string&>();
  if (given.size() != 9) id = fmt::format("{:09x}", std::hash<std::string>()(given) % (std::uint64_t{1} << 36));
}

}  // namespace

CallFormat call_format_in(std::string_view rendered, std::string_view name) {
  const auto has = [&](std::string_view text) { return rendered.find(text) != std::string_view::npos; };
  if (!has(name)) return CallFormat::kGeneric;
  if (has(kCallTag) && has(fmt::format("<function={}>", name))) return CallFormat::kXml;
  if (has(fmt::format("{}{}", kMistralCalls, name))) return CallFormat::kMistralNamed;
  if (!has(fmt::format(R"("name": "{}")", name))) return CallFormat::kGeneric;
  if (has(kCallTag)) return CallFormat::kTagged;
  if (has(kMistralCalls)) return CallFormat::kMistralList;
  return has(fmt::format(R"({{"name": "{}", "parameters")", name)) ? CallFormat::kBareJson : CallFormat::kGeneric;
}

Conversation fit_tools(Conversation conversation, CallFormat format) {
  if (format == CallFormat::kGeneric) return as_plain_turns(conversation);
  for (Message& message : conversation.messages) {
    if (is_mistral(format) && message.extras.contains("tool_call_id")) shorten_id(message.extras["tool_call_id"]);
    if (!message.extras.contains("tool_calls")) continue;
    for (Json& call : message.extras["tool_calls"]) {
      if (is_mistral(format)) shorten_id(call["id"]);
      // These templates loop over the arguments, which a call that was cut short does not allow.
      Json& arguments = call["function"]["arguments"];
      if (format == CallFormat::kXml && !arguments.is_object()) arguments = Json::object();
    }
  }
  return conversation;
}

}  // namespace giveway::chat
