// libFuzzer's way in. FUZZ_TARGET names the target, and the last argument is its corpus, which gets the seeds.

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "fuzz/targets.h"

namespace {

const giveway::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer gives the signatures.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const char* name = std::getenv("FUZZ_TARGET");
  for (const giveway::fuzz::Target& target : giveway::fuzz::targets()) {
    if (name && std::string_view(name) == target.name) chosen = &target;
  }
  giveway::invariant(chosen != nullptr, "FUZZ_TARGET must be multipart, rows, headers or calls");
  const giveway::Path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  for (int index = 0; const std::string& seed : chosen->seeds())
    giveway::write_file(corpus / fmt::format("seed-{}", index++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen->run({reinterpret_cast<const char*>(data), size});
  } catch (const giveway::Error& error) {
    giveway::invariant(error.fault() == giveway::Fault::kInvalid, error.what());
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
