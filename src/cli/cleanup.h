#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/server.h"

namespace giveway::cli {

struct PruneOptions {
  bool uploads = false;
  bool dry_run = false;
  bool json = false;
};

void prune(const client::Server& server, const PruneOptions& options);

/// Deletes what each name stands for, at the path that `path_of` gives it, and prints the server's notices. It tries
/// them all, and fails at the end if any was refused.
void delete_each(const client::Server& server, const std::vector<std::string>& names,
                 const std::function<std::string(const std::string& name)>& path_of, bool json);

}  // namespace giveway::cli
