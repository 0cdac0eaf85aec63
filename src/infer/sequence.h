#pragma once

#include "infer/page_table.h"
#include "model/adapter.h"

namespace giveway::infer {

/// A turn's tokens, and the pages that hold their keys and values.
struct Sequence {
  Tokens tokens;  ///< The prompt, then the reply so far.
  model::AdapterSet adapters;
  bool use_cache = true;
  int filled = 0;  ///< How many tokens have been through the model.
  std::vector<Page> pages;

  int size() const { return static_cast<int>(tokens.size()); }
  int unread() const { return size() - filled; }
};

}  // namespace giveway::infer
