#include "device/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace giveway::device {
namespace {

int physical_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

int default_threads() {
  int threads = physical_cores();
  long quota = 0;
  long period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    threads = std::min(threads, static_cast<int>(quota / period));
  }
  return std::max(threads, 1);
}

std::size_t memory_bytes() {
  const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(getpagesize());
  std::size_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(installed, limit) : installed;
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
