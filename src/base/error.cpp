#include "base/error.h"

#include <spdlog/spdlog.h>

#include <cstdlib>

namespace giveway {

void refuse_long_prompt(std::size_t tokens, int most, bool estimated) {
  throw Error(Fault::kInvalid,
              fmt::format("The prompt is too long: {} tokens > {} maximum{}. Shorten it, or raise --ctx-size.", tokens,
                          most, estimated ? ", judging by its start" : ""),
              "", "context_length_exceeded");
}

void invariant(bool holds, const char* what) {
  if (holds) return;
  spdlog::critical("broken invariant: {}", what);
  std::abort();
}

}  // namespace giveway
