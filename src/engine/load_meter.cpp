#include "engine/load_meter.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>
#include <utility>

#include "device/machine.h"

namespace giveway::engine {

LoadMeter::LoadMeter() : cpus_(device::allowed_cpus()), physical_cores_(device::physical_cores(cpus_)) {
  std::error_code absent;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", absent))
    schedstats_.emplace_back(thread.path() / "schedstat");
  last_ = read();
}

LoadMeter::Counters LoadMeter::read() {
  Counters counters{.time = now(), .own = Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC)};
  counters.quota = cgroups_.quota();

  const Millis tick = Seconds(1.0 / static_cast<double>(sysconf(_SC_CLK_TCK)));
  std::ifstream stat("/proc/stat");
  std::size_t found = 0;
  for (std::string name; stat >> name && name.starts_with("cpu"); stat.ignore(std::numeric_limits<int>::max(), '\n')) {
    if (name == "cpu" || !std::ranges::binary_search(cpus_, std::stoi(name.substr(3)))) continue;
    std::array<std::uint64_t, 8> ticks{};
    for (std::uint64_t& column : ticks) stat >> column;
    const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
    counters.accounted += tick * (user + nice + system + idle + iowait + irq + softirq + steal);
    counters.unused += tick * (idle + iowait + steal);
    ++found;
  }
  if (found != cpus_.size()) counters.accounted = {};  // Some containers renumber the CPUs in this file.

  for (std::ifstream& schedstat : schedstats_) {
    std::uint64_t ran = 0;
    std::uint64_t waited = 0;
    schedstat.seekg(0) >> ran >> waited;
    counters.waited += std::chrono::duration<double, std::nano>(waited);
  }
  return counters;
}

sched::Load LoadMeter::measure() {
  const Counters before = std::exchange(last_, read());
  const Millis time = last_.time - before.time;
  const auto cpus = static_cast<double>(cpus_.size());
  sched::Load load{.time = time, .own = (last_.own - before.own) / time};
  load.waited = std::max(0.0, (last_.waited - before.waited) / time);

  // Idle time is measured exactly, and busy time only by sampling. A sandbox may show neither.
  const double busy = last_.accounted > before.accounted ? cpus - (last_.unused - before.unused) / time : 0;
  const double others = std::max(0.0, busy - load.own);
  double quota = cpus;
  double left_of_quota = cpus;
  if (last_.quota) {
    quota = left_of_quota = last_.quota->cores;
    if (last_.quota->used && before.quota && before.quota->used)
      left_of_quota -= std::clamp((*last_.quota->used - *before.quota->used) / time - load.own, 0.0, quota);
  }
  load.cpus = std::min(cpus, quota);
  load.cores = std::min<double>(physical_cores_, quota);
  load.spare_cpus = std::min(cpus - others, left_of_quota);
  load.others = load.cores - std::min(physical_cores_ - others, left_of_quota);

  if (std::vector<int> allowed = device::allowed_cpus(); allowed != cpus_) {
    physical_cores_ = device::physical_cores(allowed);
    cpus_ = std::move(allowed);
    last_ = read();
  }
  return load;
}

}  // namespace giveway::engine
