#include "api/errands.h"

#include "base/error.h"

namespace giveway::api {

Errand::Errand(Errands& errands) : errands_(errands) {
  if (++errands.running <= Errands::kMost) return;
  --errands.running;
  throw Error(Fault::kBusy,
              fmt::format("{} files are being checked or evaluated already. Try again shortly.", Errands::kMost));
}

std::function<void()> Errand::while_wanted(http::Exchange& exchange) const {
  const auto left = std::make_shared<std::atomic<bool>>(false);
  exchange.on_leave([left] { *left = true; });
  return [left, &errands = errands_] {
    if (*left || errands.stopping) throw Error(Fault::kBusy, "The server is stopping, or the client has left.");
  };
}

}  // namespace giveway::api
