#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "http/message.h"

namespace giveway::http {

struct Settings {
  Path scratch;     ///< Uploads are spooled here.
  Seconds timeout;  ///< With a client that neither sends nor reads.
  Seconds drain;    ///< How long open requests may go on after a signal.
  /// Called once signals are handled.
  std::function<void()> ready;
  /// Called at the signal, on a thread of its own. It must release any handler that is waiting.
  std::function<void()> stopping;
  /// Called if requests are still open after `drain`, to answer them with an error.
  std::function<void()> giving_up;
};

/// HTTP/1.1 on one network thread, with pools of workers for the handlers. It must outlive every Exchange.
class Server {
 public:
  /// Listens at once, so that a port that is taken is known before a model is loaded. Port 0 takes a free one.
  Server(const std::string& host, int port);
  ~Server();

  int port() const;
  bool on_loopback() const;

  /// Serves on the calling thread until SIGINT or SIGTERM. Then it takes no more requests, and returns when the open
  /// ones have been answered. A second signal ends the process at once.
  void run(Service& service, const Settings& settings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace giveway::http
