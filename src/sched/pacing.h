#pragma once

#include <cstdint>

namespace giveway::sched {

constexpr int kMillion = 1'000'000;

/// How much of a busy device training may have.
struct Pacing {
  enum class Kind : std::uint8_t {
    kMaxSlowdown,  ///< As much as keeps serving's slowdown under `ppm`.
    kShare,        ///< `ppm` of the time, whatever that costs.
  };

  Kind kind = Kind::kMaxSlowdown;
  int ppm = 100'000;

  double fraction() const { return static_cast<double>(ppm) / kMillion; }
  bool operator==(const Pacing&) const = default;
};

}  // namespace giveway::sched
