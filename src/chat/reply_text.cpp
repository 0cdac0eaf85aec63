#include "chat/reply_text.h"

#include "base/error.h"
#include "base/strings.h"

namespace giveway::chat {
namespace {

constexpr const char* kThoughtKey = "reasoning_content";

std::string_view without_leading_newlines(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of('\n')));
}

/// Takes the thought out of a message, from its own field and from the start of its text. The opening tag may be
/// missing there, as it is in the replies of a model whose prompt opens the thought.
std::string take_thought(Message& message, bool prompt_opens) {
  std::string thought(trim(message.thought()));
  message.extras.erase(kThoughtKey);
  std::string_view text = trim(message.content);
  const bool tagged = text.starts_with(kThinkTag);
  if (tagged) text.remove_prefix(kThinkTag.size());
  const std::size_t end = text.find(kThinkEndTag);
  if (tagged && end == std::string_view::npos) refuse("An assistant's turn opens a thought, and never closes it.");
  const bool is_quoted = text.substr(0, end).find(kThinkTag) != std::string_view::npos;
  if (end == std::string_view::npos || (!tagged && (is_quoted || !prompt_opens))) return thought;
  const std::string_view within = trim(text.substr(0, end));
  if (within != thought) thought += fmt::format("{}{}", thought.empty() || within.empty() ? "" : "\n\n", within);
  message.content = std::string(without_leading_newlines(text.substr(end + kThinkEndTag.size())));
  return thought;
}

/// What follows the empty thought that a template has written, or nothing if it wrote none.
std::optional<std::string> after_empty_thought(std::string_view reply) {
  const std::size_t end = reply.find(kThinkEndTag);
  if (end == std::string_view::npos) return std::nullopt;
  if (const std::string_view start = trim(reply.substr(0, end)); !start.empty() && start != kThinkTag)
    return std::nullopt;
  return std::string(without_leading_newlines(reply.substr(end + kThinkEndTag.size())));
}

/// What the template writes for the conversation's last message, after `prompt`.
std::string written_after(const Prompter& prompter, const std::string& prompt, const Conversation& conversation) {
  const std::string whole = prompter.render(conversation, false);
  if (whole.starts_with(prompt)) return whole.substr(prompt.size());
  // The prompt may end in a thought, open or empty, that the template gives no past turn.
  const std::string_view before_thought = std::string_view(prompt).substr(0, prompt.rfind(kThinkTag));
  const std::string ending = prompt.substr(before_thought.size());
  const bool ends_in_thought = trim(ending) == kThinkTag || after_empty_thought(ending) == "";
  if (ends_in_thought && whole.starts_with(before_thought) &&
      !whole.substr(before_thought.size()).starts_with(kThinkTag))
    return whole.substr(before_thought.size());

  // The template has rewritten the turns before it. A short reply could also be found in what closes the turn.
  const std::string content = prompter.tokenizer().as_text(trim(conversation.messages.back().content));
  Conversation marked = conversation;
  marked.messages.back().content += '\1';
  const std::string other = prompter.render(marked, false);
  const std::string_view open(whole.begin(),
                              std::mismatch(whole.rbegin(), whole.rend(), other.rbegin(), other.rend()).first.base());
  const std::size_t at = content.empty() ? std::string::npos : open.rfind(content);
  if (at == std::string::npos) refuse("The chat template does not write an assistant's turn after its own prompt.");
  return whole.substr(at);
}

}  // namespace

TurnText text_of_last_turn(const Prompter& prompter, Conversation conversation) {
  Message last = std::move(conversation.messages.back());
  conversation.messages.pop_back();
  TurnText turn{.prompt = prompter.render(conversation, true)};
  const auto opens_thought = [&] { return prompter.thinks() && trim(turn.prompt).ends_with(kThinkTag); };
  std::string thought = prompter.thinks() ? take_thought(last, opens_thought()) : "";
  if (!takes_thoughts(prompter, conversation)) thought.clear();
  if (!thought.empty() && trim(turn.prompt).ends_with(kThinkEndTag)) {
    conversation.set_thinking(true);  // This template thinks only when it is asked to.
    turn.prompt = prompter.render(conversation, true);
  }
  // An answer may speak of the closing tag, and a template would cut it there.
  constexpr std::string_view kStandIn = "\uFDD2";
  const bool hides_tag = prompter.thinks() && last.content.find(kThinkEndTag) != std::string::npos;
  if (hides_tag) last.content = replace_all(last.content, kThinkEndTag, kStandIn);
  conversation.messages.push_back(std::move(last));
  turn.reply = written_after(prompter, turn.prompt, conversation);

  const std::optional<std::string> answer = after_empty_thought(turn.reply);
  if (!thought.empty() || (!answer && opens_thought())) {
    turn.reply = fmt::format("{}{}\n{}\n\n{}", opens_thought() ? "" : fmt::format("{}\n", kThinkTag),
                             prompter.tokenizer().as_text(thought), kThinkEndTag, answer.value_or(turn.reply));
  }
  if (hides_tag) turn.reply = replace_all(turn.reply, kStandIn, prompter.tokenizer().as_text(kThinkEndTag));
  return turn;
}

}  // namespace giveway::chat
