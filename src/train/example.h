#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/token.h"

namespace giveway::train {

/// Tokens, and for each whether the loss covers predicting it. The first never is.
struct Sample {
  Tokens tokens;
  std::vector<std::uint8_t> trained;

  int trained_tokens() const { return static_cast<int>(std::count(trained.begin() + 1, trained.end(), 1)); }
};

/// One row of a training file. A conversation is one sample, or several if its template rewrites earlier turns.
/// A preference pair is the preferred sample and then the other.
using Example = std::vector<Sample>;

}  // namespace giveway::train
