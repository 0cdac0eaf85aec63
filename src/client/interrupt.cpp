#include "client/interrupt.h"

#include <atomic>

namespace giveway::client {
namespace {

std::atomic<bool> noted = false;

}  // namespace

Interrupt::Interrupt() {
  noted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { noted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, &previous_);
}

Interrupt::~Interrupt() { ::sigaction(SIGINT, &previous_, nullptr); }

bool Interrupt::raised() const { return noted; }

}  // namespace giveway::client
