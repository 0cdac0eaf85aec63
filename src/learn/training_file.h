#pragma once

#include "store/conversations.h"
#include "store/store.h"

namespace giveway::learn {

/// Which of the judged turns become rows.
struct Selection {
  bool pairs = false;  ///< Preference pairs, in place of supervised rows.
  bool holds_out = true;
  Json metadata;
  /// Feedback up to this number has been learned. Only a sample of it is then mixed in with the new.
  std::optional<std::int64_t> learned;
  /// How often the file has each new row, given how many are new.
  std::function<std::size_t(std::size_t)> repeats = [](std::size_t) { return 1; };
  std::vector<Json> extra_rows;  ///< For the training file.
};

/// Makes a training file of the turns that have feedback, and returns its file object. Its `giveway` member has the
/// counts, and names a second file with the held-out rows. With no row to train on, it refuses with the counts.
/// `pause` is called between turns.
Json make_training_file(const store::Conversations& conversations, store::Store& store, const Selection& selection,
                        const std::function<void()>& pause);

}  // namespace giveway::learn
