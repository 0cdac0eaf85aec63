#pragma once

#include <atomic>
#include <mutex>

#include "base/clock.h"
#include "base/error.h"

namespace giveway::adapters {

/// A lock that is held while a device is waited for. If the device stalls, requests would pile up behind it until no
/// worker was left for the status or a cancel. So they are refused once its holder has had it for long.
class DeviceLock {
 public:
  using Held = std::unique_lock<std::timed_mutex>;

  /// Waits for as long as it takes.
  Held take() { return started(Held(mutex_)); }

  /// Fails with kBusy.
  Held take_for_request() {
    Held held(mutex_, std::try_to_lock);
    while (!held && !held.try_lock_for(kLookEvery)) {
      if (now() - taken_at_.load() > kLongestHold)
        throw Error(Fault::kBusy, "Another adapter has been waiting for the device for long. Try again shortly.");
    }
    return started(std::move(held));
  }

 private:
  static constexpr std::chrono::milliseconds kLookEvery{20};
  static constexpr Seconds kLongestHold{10};

  Held started(Held held) {
    taken_at_ = now();
    return held;
  }

  std::timed_mutex mutex_;
  std::atomic<Instant> taken_at_ = now();
};

}  // namespace giveway::adapters
