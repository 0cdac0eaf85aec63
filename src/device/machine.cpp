#include "device/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>
#include <string>
#include <thread>

#include "device/cgroup.h"

namespace giveway::device {

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  cpus.resize(std::max(std::thread::hardware_concurrency(), 1U));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

int physical_cores(const std::vector<int>& cpus) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

int default_threads() {
  int threads = physical_cores(allowed_cpus());
  if (const std::optional<Cgroups::Quota> quota = Cgroups().quota())
    threads = std::min(threads, static_cast<int>(quota->cores));
  return std::max(threads, 1);
}

std::size_t memory_bytes() {
  const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(getpagesize());
  return std::min(installed, Cgroups().memory_bytes().value_or(installed));
}

std::filesystem::path program_folder() {
  std::string program = "/proc/self/exe";
#ifdef __APPLE__
  std::uint32_t size = PATH_MAX;
  program.resize(size);
  _NSGetExecutablePath(program.data(), &size);
#endif
  std::error_code ignored;
  return std::filesystem::canonical(program.c_str(), ignored).parent_path();
}

}  // namespace giveway::device
