#include "kernels/choice.h"

#include <string>

#ifdef __linux__
#include <sys/auxv.h>
#endif

#include "base/error.h"

namespace giveway::kernels {

std::vector<const KernelSet*> available_sets() {
  std::vector<const KernelSet*> sets;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&kAvx512);
  }
  // Every CPU with these two also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&kAvx2);
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) sets.push_back(&kNeon);
#endif
  return sets;
}

const KernelSet* choose_set(std::string_view name) {
  std::vector<const KernelSet*> sets = available_sets();
  sets.push_back(nullptr);
  std::string names = "auto";
  for (const KernelSet* set : sets) {
    if (name == "auto" || name == name_of(set)) return set;
    names += std::string(", ") + name_of(set);
  }
  refuse("This CPU has no kernels called '{}'. It can run: {}.", name, names);
}

}  // namespace giveway::kernels
