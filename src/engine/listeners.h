#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "engine/request.h"

namespace giveway::engine {

/// The listeners of the turns that have not ended, so that a thread other than the engine's can end them.
class Listeners {
 public:
  using Listener = decltype(TurnRequest::listener);

  /// Gives one that passes events on to `listener`, until its turn ends.
  Listener track(Listener listener);
  /// Sends each its last event. From then on, track() throws that error.
  void fail_all(const std::string& error);

 private:
  std::mutex mutex_;
  std::list<std::weak_ptr<Listener>> open_;
  std::optional<TurnEnd> failure_;
};

}  // namespace giveway::engine
