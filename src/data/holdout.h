#pragma once

#include <cstdint>

namespace giveway::data {

/// Sets some rows aside. Of each run of 1 / `fraction` rows the seed picks one, so the share is right to a row, a
/// sorted file is sampled evenly, and no pass is needed to count the rows. Stored jobs depend on its choices.
struct Holdout {
  double fraction;
  std::int64_t seed;

  /// `row` counts from 0, through all the files.
  bool holds(std::int64_t row) const;
};

}  // namespace giveway::data
