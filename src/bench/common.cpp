#include "bench/common.h"

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

namespace giveway::bench {

void check_writable(const std::optional<std::string>& path) {
  if (!path) return;
  const Path folder = std::filesystem::absolute(*path).parent_path();
  if (std::filesystem::is_directory(*path) || ::access(folder.c_str(), W_OK) != 0) {
    refuse("Cannot write {}. Name a file in a folder that exists and is writable.", *path);
  }
}

void write_results(const CommonOptions& options, const Json& results) {
  if (options.json) write_file(*options.json, results.dump(2) + "\n");
}

}  // namespace giveway::bench
