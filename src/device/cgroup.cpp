#include "device/cgroup.h"

#include <fstream>

namespace giveway::device {
namespace {

/// Nothing if the file is not there, or says "max".
std::optional<double> number_in(const Path& file) {
  double number = 0;
  return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

std::optional<Cgroups::Quota> quota_in(const Path& folder) {
  double quota = 0;
  double period = 0;
  if (std::ifstream(folder / "cpu.max") >> quota >> period && period > 0) {
    std::string key;
    double microseconds = 0;
    const bool known = std::ifstream(folder / "cpu.stat") >> key >> microseconds && key == "usage_usec";
    return {{quota / period, known ? std::optional(Millis(microseconds / 1e3)) : std::nullopt}};
  }
  quota = number_in(folder / "cpu.cfs_quota_us").value_or(-1);
  if (quota <= 0) return std::nullopt;
  const std::optional<double> nanoseconds = number_in(folder / "cpuacct.usage");
  return {{quota / number_in(folder / "cpu.cfs_period_us").value_or(quota),
           nanoseconds ? std::optional(Millis(*nanoseconds / 1e6)) : std::nullopt}};
}

}  // namespace

Cgroups::Cgroups(const Path& root) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    const auto add = [&](const std::string& controller, std::vector<Path>& folders) {
      // Version 2 names no controller.
      if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) return;
      Path folder = root / "sys/fs/cgroup" / controllers;
      folders.push_back(folder);
      for (const Path& name : Path(path).relative_path()) folders.push_back(folder /= name);
    };
    add("cpu", cpu_folders_);
    add("memory", memory_folders_);
  }
}

std::optional<Cgroups::Quota> Cgroups::quota() const {
  std::optional<Quota> tightest;
  for (const Path& folder : cpu_folders_) {
    const std::optional<Quota> quota = quota_in(folder);
    if (quota && (!tightest || quota->cores < tightest->cores)) tightest = quota;
  }
  return tightest;
}

std::optional<std::size_t> Cgroups::memory_bytes() const {
  std::optional<std::size_t> least;
  for (const Path& folder : memory_folders_) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      const std::optional<double> limit = number_in(folder / file);
      if (limit && (!least || *limit < static_cast<double>(*least))) least = static_cast<std::size_t>(*limit);
    }
  }
  return least;
}

}  // namespace giveway::device
