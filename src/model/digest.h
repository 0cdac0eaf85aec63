#pragma once

#include <array>
#include <cstdint>

namespace giveway::model {

/// XXH3's 128 bits, which stand for an adapter's content.
using Digest = std::array<std::uint64_t, 2>;

}  // namespace giveway::model
