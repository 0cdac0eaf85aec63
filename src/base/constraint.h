#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/token.h"

namespace giveway {

/// Limits one reply to the texts of a grammar. One thread at a time.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// A bit for each token that may come next, from the first word's lowest. Tokens past the last word may not.
  virtual std::span<const std::uint32_t> allowed() = 0;
  virtual void accept(Token token) = 0;
  virtual std::shared_ptr<Constraint> copy() const = 0;
};

}  // namespace giveway
