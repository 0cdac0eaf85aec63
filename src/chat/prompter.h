#pragma once

#include <optional>
#include <string>

#include "chat/conversation.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace giveway::chat {

/// Renders conversations as the model expects them, for serving and training alike. Any thread may use it.
class Prompter {
 public:
  /// Without a template, every conversation is refused.
  Prompter(text::Tokenizer tokenizer, const std::optional<std::string>& template_source);

  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const std::optional<text::ChatTemplate>& chat_template() const { return template_; }

  /// With `open`, it ends where the assistant's next turn begins. Users' text in it is marked as text.
  std::string render(const Conversation& conversation, bool open) const;
  Tokens prompt(const Conversation& conversation) const { return tokenizer_.encode(render(conversation, true)); }

 private:
  std::string render_as_given(const Conversation& conversation, bool open) const;
  bool shows_probe(const Conversation& conversation) const;
  std::vector<Message> with_system_placed(const std::vector<Message>& messages) const;
  Json as_text(const Json& value) const;

  text::Tokenizer tokenizer_;
  std::optional<text::ChatTemplate> template_;
  // What the template shows, and does not drop or refuse.
  bool shows_leading_system_ = false;
  bool shows_later_system_ = false;
  bool shows_tool_calls_ = false;
};

}  // namespace giveway::chat
