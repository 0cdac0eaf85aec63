#pragma once

#include <memory>
#include <string>

#include "base/constraint.h"
#include "base/json.h"
#include "text/tokenizer.h"

namespace giveway::text {

/// The most bytes of a schema or grammar, and of all the tools that one grammar enforces.
constexpr std::size_t kLargestGrammar = 256 << 10;

/// Compiles grammars in llguidance's dialect of Lark, for one tokenizer. Any thread may use it, and the first use
/// takes a moment to index the vocabulary.
class Grammars {
 public:
  Grammars();

  /// A refusal starts with `what`.
  std::shared_ptr<Constraint> compile(const Tokenizer& tokenizer, const std::string& lark, std::string_view what) const;

 private:
  struct Crate;

  std::shared_ptr<Crate> crate_;
};

/// Lark for exactly this text.
inline std::string lark_literal(std::string_view text) { return to_text(text); }

/// Lark for JSON of a schema, spaced as Python writes it. With `lenient`, what llguidance cannot enforce is let pass.
std::string lark_json(Json schema, bool lenient = false);

}  // namespace giveway::text
