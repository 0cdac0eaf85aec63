#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace giveway::device {

/// The limits of this process's control groups, of version 1 or 2. A limit on a group above its own counts too.
class Cgroups {
 public:
  struct Quota {
    double cores;
    std::optional<Millis> used;  ///< All the CPU time of the group that has the quota.
  };

  /// `root` holds `proc` and `sys`.
  explicit Cgroups(const Path& root = "/");

  /// The tightest, as it is now.
  std::optional<Quota> quota() const;
  std::optional<std::size_t> memory_bytes() const;

 private:
  std::vector<Path> cpu_folders_;
  std::vector<Path> memory_folders_;
};

}  // namespace giveway::device
