#include "chat/prompter.h"

#include <algorithm>

#include "base/error.h"

namespace giveway::chat {
namespace {

constexpr const char* kProbe = "probe_7f3a";

}  // namespace

Prompter::Prompter(text::Tokenizer tokenizer, const std::optional<std::string>& template_source)
    : tokenizer_(std::move(tokenizer)) {
  if (!template_source) return;
  template_.emplace(*template_source);
  const Message system{"system", kProbe};
  const Message user{"user", "a"};
  const Json call = {
      {"id", "123456789"}, {"type", "function"}, {"function", {{"name", kProbe}, {"arguments", Json::object()}}}};
  shows_leading_system_ = shows_probe({{system, user}});
  shows_later_system_ = shows_probe({{user, {"assistant", "b"}, system, user}});
  shows_tool_calls_ = shows_probe({{user, {"assistant", "", {{"tool_calls", Json::array({call})}}}}});
}

bool Prompter::shows_probe(const Conversation& conversation) const {
  try {
    return render_as_given(conversation, false).find(kProbe) != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

std::string Prompter::render(const Conversation& conversation, bool open) const {
  const bool calls = std::ranges::any_of(conversation.messages,
                                         [](const Message& message) { return message.extras.contains("tool_calls"); });
  if (template_ && !shows_tool_calls_ && (calls || !conversation.tools.is_null())) {
    refuse("The model's chat template cannot render '{}'. Use a model that can, or --chat-template-file.",
           calls ? "tool_calls" : "tools");
  }
  return render_as_given({with_system_placed(conversation.messages), conversation.tools, conversation.variables}, open);
}

std::vector<Message> Prompter::with_system_placed(const std::vector<Message>& messages) const {
  std::vector<Message> placed;
  bool joins_next_user = false;
  for (Message message : messages) {
    const bool system = message.role == "system";
    const bool leading = placed.empty() || (placed.size() == 1 && placed.front().role == "system");
    const bool folded = system && !(leading ? shows_leading_system_ : shows_later_system_);
    if (folded) message.role = "user";
    const bool joins = (system && leading) || folded || joins_next_user;
    if (joins && !placed.empty() && placed.back().role == message.role) {
      placed.back().content += "\n\n" + message.content;
    } else {
      placed.push_back(std::move(message));
    }
    joins_next_user = folded;
  }
  return placed;
}

std::string Prompter::render_as_given(const Conversation& conversation, bool open) const {
  if (!template_) refuse("The model has no chat template. Use /v1/completions, or serve it with --chat-template-file.");
  Json variables = as_text(conversation.variables);
  Json messages = Json::array();
  for (const Message& message : conversation.messages) {
    messages.push_back({{"role", message.role}, {"content", tokenizer_.as_text(message.content)}});
    messages.back().update(as_text(message.extras));
  }
  variables["messages"] = std::move(messages);
  variables["tools"] = as_text(conversation.tools);
  variables["add_generation_prompt"] = open;
  for (const auto& [name, token] :
       {std::pair("bos_token", tokenizer_.bos()), std::pair("eos_token", tokenizer_.eos())}) {
    variables[name] = token ? tokenizer_.bytes(*token) : "";
  }
  return template_->render(variables);
}

Json Prompter::as_text(const Json& value) const {
  if (value.is_string()) return tokenizer_.as_text(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value;
  Json marked(value.type());
  for (const auto& item : value.items()) {
    (value.is_array() ? marked.emplace_back() : marked[tokenizer_.as_text(item.key())]) = as_text(item.value());
  }
  return marked;
}

}  // namespace giveway::chat
