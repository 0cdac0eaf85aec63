#pragma once

#include <set>

#include "formats/model_files.h"
#include "text/tokenizer.h"

namespace giveway::catalog {

/// Those of `candidates` whose row of the output layer is nearly that of another control token. Pre-training leaves
/// the tokens that it never saw so, and then no change below that layer can make one likelier than the other.
std::set<Token> untrained_tokens(const formats::ModelFiles& files, const text::Tokenizer& tokenizer,
                                 const Tokens& candidates);

}  // namespace giveway::catalog
