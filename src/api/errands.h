#pragma once

#include <atomic>
#include <functional>

#include "http/message.h"

namespace giveway::api {

/// Requests that hold a worker for long: dry runs, evaluations and the like. Only a few run at once, so that workers
/// are always left for turns.
struct Errands {
  static constexpr int kMost = 4;

  std::atomic<int> running = 0;
  std::atomic<bool> stopping = false;
};

/// One place among them, while it lasts.
class Errand {
 public:
  /// Fails with kBusy if there is none.
  explicit Errand(Errands& errands);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand() { --errands_.running; }

  /// Gives a function that throws once the client has left, or the server is stopping.
  std::function<void()> while_wanted(http::Exchange& exchange) const;

 private:
  Errands& errands_;
};

}  // namespace giveway::api
