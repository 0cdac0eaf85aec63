#pragma once

#include "chat/prompter.h"

namespace giveway::chat {

/// An assistant's turn as a model must write it, after the prompt that serving shows it.
struct TurnText {
  std::string prompt;
  std::string reply;  ///< With what closes the turn, and perhaps more.
};

/// Of the conversation's last message. Templates write a past turn otherwise than a model must reply: many strip its
/// thought, though their prompt opens one. The reply has its thought, and closes one that the prompt has opened.
TurnText text_of_last_turn(const Prompter& prompter, Conversation conversation);

/// Whether the conversation's turns can have thoughts, under this template.
inline bool takes_thoughts(const Prompter& prompter, const Conversation& conversation) {
  return prompter.thinks() && !conversation.forbids_thinking();
}

}  // namespace giveway::chat
