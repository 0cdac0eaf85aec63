#pragma once

#include <chrono>
#include <cstdint>

namespace giveway {

using Millis = std::chrono::duration<double, std::milli>;
using Seconds = std::chrono::duration<double>;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Millis>;

/// The steady clock. Policy never calls this: it is told the time, so tests can make it up.
inline Instant now() { return std::chrono::steady_clock::now(); }

inline std::int64_t unix_seconds() {
  return std::chrono::duration_cast<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace giveway
