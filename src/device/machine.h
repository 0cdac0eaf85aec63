#pragma once

#include <cstddef>
#include <filesystem>

namespace giveway::device {

/// The physical cores that this process may use, within its cgroup's quota.
int default_threads();

/// The machine's memory, or the cgroup's limit if that is less. It does not change while the process runs.
std::size_t memory_bytes();

/// Where this program's file lies.
std::filesystem::path program_folder();

}  // namespace giveway::device
