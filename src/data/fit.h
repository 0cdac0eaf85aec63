#pragma once

#include <array>
#include <functional>
#include <vector>

#include "chat/prompter.h"
#include "data/row_forms.h"
#include "train/example.h"

namespace giveway::data {

/// What happens to a row that is longer than the limit.
enum class Fit : std::uint8_t {
  kRefuse,
  kSkip,
  kKeepTail,
  kDropOldest,  ///< Whole exchanges. A row that still does not fit is skipped.
  kSplit,       ///< Into windows that overlap by a token.
};

inline constexpr std::array kFitNames = {"refuse", "skip", "keep_tail", "drop_oldest", "split"};

constexpr const char* name_of(Fit fit) { return kFitNames[static_cast<std::size_t>(fit)]; }

struct FitOptions {
  int max_tokens;
  Fit fit = Fit::kRefuse;
  bool parse_special = false;  ///< Plain text may spell control tokens.
};

struct Fitted {
  std::vector<train::Example> examples;  ///< None if the row is skipped, or has nothing to train.
  int full_tokens = 0;                   ///< Of its longest sample as it was given. With 0 there is nothing to train.
  int fitted_tokens = 0;
};

/// Turns rows into tokens that fit a limit.
class Fitter {
 public:
  /// `between` is called often within a long row, and may throw.
  Fitter(const chat::Prompter& prompter, const FitOptions& options, std::function<void()> between)
      : prompter_(prompter),
        limit_(options.max_tokens),
        fit_(options.fit),
        parse_special_(options.parse_special),
        between_(std::move(between)) {}

  Fitted fit(const Row& row) const;
  /// Adds what this model's template and tokens do to a row that its author may not expect.
  void remark_on(const Row& row, Remarks& remarks) const;
  /// A row's length with all the history that can be dropped gone.
  int least_tokens(const Row& row) const;

 private:
  train::Example newest_that_fit(const Row& row) const;
  train::Example tokenize(const Row& row) const;
  train::Example tokenize(const chat::Conversation& conversation) const;
  train::Example tokenize(const Plain& plain) const;
  train::Example tokenize(const Pair& pair) const;

  const chat::Prompter& prompter_;
  int limit_;
  Fit fit_;
  bool parse_special_;
  std::function<void()> between_;
};

}  // namespace giveway::data
