#pragma once

#include <string>

#include "cli/bench/statistics.h"

namespace giveway::cli::bench {

/// Common English words, which most tokenizers take as one token each.
std::string random_words(int count, Random& random);

}  // namespace giveway::cli::bench
