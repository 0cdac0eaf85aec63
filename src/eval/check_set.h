#pragma once

#include "chat/prompter.h"
#include "data/dataset.h"

namespace giveway::eval {

/// Everyday questions with their answers. An adapter that has forgotten how to answer them does not pass the gate.
data::Dataset general_checks(const chat::Prompter& prompter, int max_tokens, const Path& scratch);

}  // namespace giveway::eval
