#pragma once

#include <csignal>

namespace giveway::client {

/// While it lives, the first Ctrl-C is only noted. A second one ends the process as usual. One at a time may live.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  /// Safe from any thread.
  bool raised() const;

 private:
  struct sigaction previous_{};
};

}  // namespace giveway::client
