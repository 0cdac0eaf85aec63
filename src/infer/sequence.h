#pragma once

#include <set>

#include "infer/states.h"
#include "model/adapter.h"

namespace giveway::infer {

/// A turn's tokens, and the pages that hold their keys and values.
struct Sequence {
  Tokens tokens;  ///< The prompt, then the reply so far.
  model::AdapterSet adapters;
  bool use_cache = true;
  int filled = 0;  ///< How many tokens have been through the model.
  std::vector<Page> pages;

  // For a model with recurrent layers.
  State state;             ///< After `filled` tokens. Null at 0.
  std::set<int> branches;  ///< Lengths, short of the prompt's, at which other prompts may leave this one.
  int last_snapshot = 0;   ///< Its length.

  int size() const { return static_cast<int>(tokens.size()); }
  int unread() const { return size() - filled; }
};

}  // namespace giveway::infer
