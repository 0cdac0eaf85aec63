#pragma once

#include <cstddef>

namespace giveway::device {

/// The physical cores that this process may use, within its cgroup's quota.
int default_threads();

/// The machine's memory, or the cgroup's limit if that is less. It does not change while the process runs.
std::size_t memory_bytes();

}  // namespace giveway::device
