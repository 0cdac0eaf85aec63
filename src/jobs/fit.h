#pragma once

#include <vector>

#include "chat/prompter.h"
#include "jobs/row_forms.h"
#include "train/example.h"

namespace giveway::jobs {

/// What happens to a row that is longer than the limit.
enum class Fit : std::uint8_t {
  kRefuse,
  kSkip,
  kKeepTail,
  kDropOldest,  ///< Whole exchanges. A row that still does not fit is skipped.
  kSplit,       ///< Into windows that overlap by a token.
};

struct Fitted {
  std::vector<train::Example> examples;  ///< None if the row is skipped, or has nothing to train.
  int full_tokens = 0;                   ///< Of its longest sample as it was given. With 0 there is nothing to train.
  int fitted_tokens = 0;
};

/// Turns rows into tokens that fit a limit.
class Fitter {
 public:
  /// With `parse_special`, plain text may spell control tokens.
  Fitter(const chat::Prompter& prompter, int limit, Fit fit, bool parse_special = false)
      : prompter_(prompter), limit_(limit), fit_(fit), parse_special_(parse_special) {}

  Fitted fit(const Row& row) const;
  /// A row's length with all the history that can be dropped gone.
  int least_tokens(Row row) const;

 private:
  train::Example newest_that_fit(const Row& row) const;
  train::Example tokenize(const Row& row) const;
  train::Example tokenize(chat::Conversation conversation) const;
  train::Example tokenize(const Plain& plain) const;
  train::Example tokenize(const Pair& pair) const;

  const chat::Prompter& prompter_;
  int limit_;
  Fit fit_;
  bool parse_special_;
};

}  // namespace giveway::jobs
