#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "chat/prompter.h"

namespace giveway::chat {

/// Tokens, and for each whether the loss covers predicting it.
struct Masked {
  Tokens tokens;
  std::vector<std::uint8_t> trained;
};

/// Takes a sequence. After it returns false, it is given only the sequence of the last trained turn.
using MaskSink = std::function<bool(Masked)>;

/// The loss covers each trained assistant turn's text and end token, after the prompt that serving would show it.
/// That is one sequence, unless the template rewrites past turns: then each turn that it rewrites ends a sequence.
///
/// The time grows with the tokens that `sink` is given. `between` is called for each turn, and may throw.
void mask_replies(const Prompter& prompter, const Conversation& conversation, const MaskSink& sink,
                  const std::function<void()>& between);

}  // namespace giveway::chat
