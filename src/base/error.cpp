#include "base/error.h"

#include <spdlog/spdlog.h>

#include <cstdlib>

namespace giveway {

void invariant(bool holds, const char* what) {
  if (holds) return;
  spdlog::critical("broken invariant: {}", what);
  std::abort();
}

}  // namespace giveway
