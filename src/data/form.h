#pragma once

#include "base/json.h"
#include "data/columns.h"

// Which form a row has, by its keys.
namespace giveway::data {

struct Form {
  enum class Kind : std::uint8_t { kOpenAiPair, kChosen, kTurns, kAlpaca, kExchange, kText };

  Kind kind;
  /// The row's own spelling of its keys: the question's and the answer's, a pair's two sides, or the same key twice.
  std::vector<std::string> first;
  std::string second;

  bool operator==(const Form&) const = default;
};

/// Refuses a row that has none.
Form form_of(const Json& row, const Columns& columns);
/// The first of the usual names for a question that the row has.
std::optional<std::string> question_key(const Json& row);
bool names_a_form(const Json& row, const Columns& columns);
/// Whether a row has the form that it would have with more keys.
bool has_form_of(const Json& row, const Json& with_more, const Columns& columns);
/// Lists the keys of a row that has no form, and says how to choose among them.
std::string explain_no_form(const Json& row, const Columns& columns);

}  // namespace giveway::data
