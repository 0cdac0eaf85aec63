#pragma once

#include <variant>

namespace giveway::train {

/// Cross-entropy on the trained tokens.
struct Supervised {};

/// Direct preference optimization. Each example is a pair: the preferred sample, and then the other.
struct Dpo {
  double beta = 0.1;
};

/// What training minimizes, and so what an example is.
using Objective = std::variant<Supervised, Dpo>;

constexpr bool takes_pairs(const Objective& objective) { return std::holds_alternative<Dpo>(objective); }

/// How many samples the loss needs at once. They must share a pack.
constexpr int samples_together(const Objective& objective) { return takes_pairs(objective) ? 2 : 1; }

constexpr const char* name_of(const Objective& objective) { return takes_pairs(objective) ? "dpo" : "supervised"; }

}  // namespace giveway::train
