#pragma once

#include <memory>
#include <string>

#include "http/message.h"

namespace giveway::http {

/// HTTP/1.1 on one network thread, with a pool of workers for the handlers. It must outlive every Exchange.
class Server {
 public:
  /// Listens at once, so that a port that is taken is known before a model is loaded. Port 0 takes a free one.
  Server(const std::string& host, int port);
  ~Server();

  int port() const;
  /// Serves on the calling thread until SIGINT or SIGTERM. Uploads are spooled in `scratch`. Then it calls `stopping`,
  /// which must release any handler that is waiting, and returns when the handlers have.
  void run(Service& service, const Path& scratch, const std::function<void()>& stopping);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace giveway::http
