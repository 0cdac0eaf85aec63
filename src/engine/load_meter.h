#pragma once

#include <fstream>

#include "device/cgroup.h"
#include "sched/cores.h"

namespace giveway::engine {

/// Measures what other programs take of this process's CPUs, from counters that Linux shows to every user. Elsewhere
/// the machine always seems quiet.
class LoadMeter {
 public:
  /// It watches the threads that exist now, so the lanes must have been made.
  LoadMeter();

  /// When the last measurement ended.
  Instant since() const { return last_.time; }
  /// The load from then to now.
  sched::Load measure();

 private:
  /// Times that only grow.
  struct Counters {
    Instant time;
    Millis accounted{};  ///< All of the allowed CPUs' time.
    Millis unused{};     ///< The part that was idle, or that a hypervisor took.
    Millis own{};        ///< This process's time on a CPU.
    Millis waited{};     ///< The watched threads' time in run queues.
    std::optional<device::Cgroups::Quota> quota;
  };

  Counters read();

  device::Cgroups cgroups_;
  std::vector<int> cpus_;
  int physical_cores_;
  std::vector<std::ifstream> schedstats_;  ///< One for each watched thread.
  Counters last_;
};

}  // namespace giveway::engine
