#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "client/hub_files.h"

namespace giveway::client {

/// One repository in huggingface_hub's cache: `blobs/ETAG` holds the bytes, `snapshots/COMMIT/NAME` links to them,
/// and `refs/main` names a commit. Commits, names and etags come from the network, so any that would lead out of the
/// cache is refused.
class HubCache {
 public:
  HubCache(const Path& root, const std::string& repository);

  Path snapshot(const std::string& commit) const;
  Path file(const std::string& commit, const std::string& name) const;

  /// Lists all of the repository's files if set_main_revision() stored them, and otherwise those that are cached.
  std::optional<Revision> main_revision() const;
  void set_main_revision(const Revision& revision) const;

  /// Links a blob into a snapshot. If the blob is missing, `complete` first finishes its partial file, under a lock
  /// that other processes respect.
  void store(const std::string& commit, const std::string& name, const std::string& etag,
             const std::function<void(const Path& partial)>& complete) const;

 private:
  Path listing(const std::string& commit) const;

  Path folder_;
  Path locks_;
};

}  // namespace giveway::client
