#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace giveway::device {

/// The numbers of the logical CPUs in the process's affinity mask, as it is now.
std::vector<int> allowed_cpus();
/// How many physical cores those CPUs are on.
int physical_cores(const std::vector<int>& cpus);

/// The physical cores that this process may use, within its cgroup's quota.
int default_threads();

/// The machine's memory, or the cgroup's limit if that is less. It does not change while the process runs.
std::size_t memory_bytes();

/// Where this program's file lies.
std::filesystem::path program_folder();

}  // namespace giveway::device
