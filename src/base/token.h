#pragma once

#include <cstdint>
#include <vector>

namespace giveway {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

}  // namespace giveway
