#include "chat/loss_mask.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::chat {
namespace {

bool starts_with(const Tokens& whole, const Tokens& start) {
  return std::ranges::mismatch(whole, start).in2 == start.end();
}

/// What the template writes for the conversation's last message, after `prompt`.
std::string reply_text(const Prompter& prompter, const std::string& prompt, const Conversation& conversation) {
  const std::string whole = prompter.render(conversation, false);
  if (whole.starts_with(prompt)) return whole.substr(prompt.size());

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

Tokens reply_tokens(const text::Tokenizer& tokenizer, const std::string& prompt, const Tokens& prompt_tokens,
                    const std::string& reply) {
  // Encoded after the prompt, the reply gets no space of its own. That fails only if a token spans the two.
  const Tokens joined = tokenizer.encode(prompt + reply);
  Tokens tokens = starts_with(joined, prompt_tokens) ? Tokens(joined.begin() + std::ssize(prompt_tokens), joined.end())
                                                     : tokenizer.encode(reply);
  if (const auto end = std::ranges::find_first_of(tokens, tokenizer.end_tokens()); end != tokens.end()) {
    tokens.erase(end + 1, tokens.end());
  } else if (const std::optional<Token> eos = tokenizer.eos()) {
    tokens.push_back(*eos);
  }
  return tokens;
}

}  // namespace

std::vector<Masked> mask_replies(const Prompter& prompter, const Conversation& conversation) {
  const text::Tokenizer& tokenizer = prompter.tokenizer();
  std::vector<Masked> sequences;
  Conversation so_far{{}, conversation.tools, conversation.variables};
  for (const Message& message : conversation.messages) {
    if (message.role != "assistant" || !message.trained) {
      so_far.messages.push_back(message);
      continue;
    }
    const std::string prompt = prompter.render(so_far, true);
    so_far.messages.push_back(message);
    const std::string reply = reply_text(prompter, prompt, so_far);
    const Tokens prompt_tokens = tokenizer.encode(prompt);
    if (sequences.empty() || !starts_with(prompt_tokens, sequences.back().tokens)) sequences.emplace_back();
    Masked& sequence = sequences.back();
    sequence.tokens = prompt_tokens;
    sequence.trained.resize(sequence.tokens.size(), 0);
    std::ranges::copy(reply_tokens(tokenizer, prompt, prompt_tokens, reply), std::back_inserter(sequence.tokens));
    sequence.trained.resize(sequence.tokens.size(), 1);
  }
  return sequences;
}

}  // namespace giveway::chat
