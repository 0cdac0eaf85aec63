#include "engine/listeners.h"

#include <utility>

#include "base/error.h"

namespace giveway::engine {

Listeners::Listener Listeners::track(Listener listener) {
  const auto shared = std::make_shared<Listener>(std::move(listener));
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(Fault::kInternal, failure_->error);
  open_.remove_if([](const std::weak_ptr<Listener>& each) { return each.expired(); });
  open_.push_back(shared);
  return [this, shared](TurnEvent event) {
    const std::scoped_lock passing(mutex_);
    const bool last = event.end.has_value();
    if (*shared) (*shared)(std::move(event));
    if (last) *shared = nullptr;
  };
}

void Listeners::fail_all(const std::string& error) {
  const std::scoped_lock lock(mutex_);
  failure_ = {.finish = Finish::kFailed, .error = error};
  for (const std::weak_ptr<Listener>& each : open_) {
    if (const auto listener = each.lock(); listener && *listener) std::exchange(*listener, {})({.end = failure_});
  }
}

}  // namespace giveway::engine
