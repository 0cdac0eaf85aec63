#pragma once

#include "device/lane.h"
#include "infer/sequence.h"

namespace giveway::infer {

/// The keys and values of all turns, in pages that never move, and their recurrent states. Only the engine's thread
/// uses it.
class KvPool {
 public:
  /// What it would take to start a sequence now.
  struct Need {
    int cached_tokens;
    int pages;  ///< Out of the available ones.
  };

  /// `states` counts only for a model with recurrent layers. A sequence holds one, and its read another.
  KvPool(const model::Model& model, int pages, ggml_type type, int states);

  static int pages_for(int tokens) { return kernels::divide_up(tokens, kernels::kPageCells); }

  const kernels::KvLayer& layer(int index) const { return layers_[index]; }
  const PageTable& table() const { return table_; }

  Need need(const Sequence& sequence) const;
  /// Gives the sequence pages for all its tokens, and skips whatever the cache has of them, short of the last token.
  /// It can be called again between reads, to gain from what others have read meanwhile.
  void resume(Sequence& sequence, device::Lane& lane);
  /// Whether the sequence's last token is past its pages.
  static bool lacks_page(const Sequence& sequence) { return pages_for(sequence.size()) > std::ssize(sequence.pages); }
  void grow(Sequence& sequence) { sequence.pages.push_back(table_.take()); }
  /// How many tokens to read before the next snapshot, or else all that are unread.
  int tokens_to_snapshot(const Sequence& sequence) const;
  /// For a read to write. Null if the model has no recurrent layers.
  State new_state() { return states_.empty() ? nullptr : states_.take(); }
  /// Lets other sequences use its full pages, and its state if it is at a branch.
  void publish(Sequence& sequence);
  /// Takes back its pages. All that was filled stays cached.
  void release(Sequence& sequence);
  /// Takes back all pages, and empties the cache. No sequence that holds any may go on.
  void clear() {
    table_.clear();
    states_.forget_snapshots();
  }

 private:
  struct Match : PageTable::Match {
    State state;
    int shared = 0;  ///< The tokens that pages alone would cover.
  };

  Match match(const Sequence& sequence) const;
  void copy_page(Page from, Page to, device::Lane& lane) const;

  const model::Model& model_;
  device::Storage storage_;
  std::vector<kernels::KvLayer> layers_;
  PageTable table_;
  States states_;
};

}  // namespace giveway::infer
