#pragma once

#include "base/file.h"
#include "base/strings.h"

namespace giveway {

/// A private folder that goes away with this, so that a file in it can have a name that errors may show.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent) : path_(parent / random_id("giveway-")) {
    std::filesystem::create_directory(path_);
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  Path operator/(const char* name) const { return path_ / name; }

 private:
  Path path_;
};

}  // namespace giveway
