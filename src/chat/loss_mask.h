#pragma once

#include <cstdint>
#include <vector>

#include "chat/prompter.h"

namespace giveway::chat {

/// Tokens, and for each whether the loss covers predicting it.
struct Masked {
  Tokens tokens;
  std::vector<std::uint8_t> trained;
};

/// The loss covers each trained assistant turn's text and end token, after the prompt that serving would show it.
/// That is one sequence, unless the template rewrites past turns: then each turn that it rewrites ends a sequence.
std::vector<Masked> mask_replies(const Prompter& prompter, const Conversation& conversation);

}  // namespace giveway::chat
