#pragma once

#include <string>

#include "bench/statistics.h"

namespace giveway::bench {

/// Common English words, which most tokenizers take as one token each.
std::string random_words(int count, Random& random);

}  // namespace giveway::bench
