#include "data/holdout.h"

#include <array>
#include <cmath>

#include "base/file.h"
#include "base/strings.h"

namespace giveway::data {

bool Holdout::holds(std::int64_t row) const {
  constexpr std::int64_t kParts = 1'000'000;
  const std::int64_t share = std::llround(fraction * kParts);
  const std::int64_t run = row * share / kParts;
  const auto start_of = [share](std::int64_t each) { return (each * kParts + share - 1) / share; };
  // Twice, since FNV's last bytes hardly reach its high bits.
  const std::uint64_t random =
      fnv_hash(bytes_of(std::array{fnv_hash(bytes_of(std::array{run, seed})), std::uint64_t{0}})) >> 32;
  return row == start_of(run) + static_cast<std::int64_t>(random % (start_of(run + 1) - start_of(run)));
}

}  // namespace giveway::data
