#include "chat/prompter.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "chat/reply_grammar.h"
#include "chat/tool_turns.h"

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
  const auto shows = [&](const Conversation& conversation) {
    return probe(conversation).find(kProbe) != std::string::npos;
  };
  shows_leading_system_ = shows({{system, user}});
  shows_later_system_ = shows({{user, {"assistant", "b"}, system, user}});
  thinks_ =
      template_source->find(kThinkEndTag) != std::string::npos || template_source->find(kThinkTag) != std::string::npos;

  Message caller{"assistant", ""};
  caller.add_call("123456789", kProbe, {{"a", 1}});
  const Json function = {{"name", kProbe}};
  if (shows({{user}, {read_function(Fields(function))}}))
    call_format_ = call_format_in(probe({{user, caller}}), kProbe);
}

/// Empty if the template refuses.
std::string Prompter::probe(const Conversation& conversation) const {
  try {
    return render_as_given(conversation, false);
  } catch (const Error&) {
    return {};
  }
}

std::string Prompter::render(const Conversation& conversation, bool open) const {
  if (conversation.continues) {
    Conversation before = conversation;
    before.messages.pop_back();
    before.continues = false;
    before.variables["enable_thinking"] = false;
    return render(before, true) + tokenizer_.as_text(conversation.messages.back().content);
  }
  Conversation fitted = fit_tools(conversation, call_format_);
  fitted.messages = with_system_placed(fitted.messages);
  std::string text = render_as_given(fitted, open);
  // Some templates begin every reply's thought, and have no switch.
  if (open && thinks_ && conversation.forbids_thinking() && trim(text).ends_with(kThinkTag)) {
    text += fmt::format("\n{}\n\n", kThinkEndTag);
  }
  return text;
}

Tokens Prompter::prompt(const Conversation& conversation, ReplyShape& shape, int most) const {
  const std::string text = render(conversation, true);
  tokenizer_.refuse_if_huge(text, most);
  shape.tools = conversation.tools;
  shape.format = call_format_;
  shape.starts_with_space = tokenizer_.adds_space() && !conversation.continues;
  if (thinks_ && !conversation.continues && !trim(text).ends_with(kThinkEndTag)) {
    shape.thinking = trim(text).ends_with(kThinkTag) ? Thinking::kBegun : Thinking::kMayBegin;
  }
  return tokenizer_.encode(text);
}

std::shared_ptr<Constraint> Prompter::constraint(const ReplyShape& shape) const {
  const std::optional<std::string> lark = reply_grammar(shape, tokenizer_);
  const char* what = shape.gbnf     ? "The grammar cannot be enforced"
                     : shape.schema ? "The schema cannot be enforced"
                                    : "The tools' schemas cannot be enforced";
  return lark ? grammars_.compile(tokenizer_, *lark, what) : nullptr;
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
  Json& tools = variables["tools"] = nullptr;
  for (const Tool& tool : conversation.tools) tools.push_back(as_text(tool.shown));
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
  if (value.is_array()) {
    for (const Json& item : value) marked.push_back(as_text(item));
    return marked;
  }
  // The keys are distinct, so none is searched for.
  auto& members = marked.get_ref<Json::object_t&>();
  members.reserve(value.size());
  for (const auto& item : value.items()) members.emplace_back(tokenizer_.as_text(item.key()), as_text(item.value()));
  return marked;
}

}  // namespace giveway::chat
