#pragma once

#include <cstdint>
#include <string>

#include "client/http.h"
#include "client/hub_files.h"
#include "client/hub_settings.h"

namespace giveway::client {

struct RemoteFile {
  std::string name;
  std::string url;
  std::string etag;
  std::uint64_t size = 0;
};

/// One repository on the hub.
class HubRemote {
 public:
  HubRemote(HubSettings settings, std::string repository);

  Revision main_revision() const;
  RemoteFile describe(const std::string& commit, const std::string& name) const;
  /// Goes on from the end of `partial`, and returns only when it has the file's size.
  void download(const RemoteFile& file, const Path& partial) const;

 private:
  Response call(Request request, const BodySink& sink = {}) const;
  void download_from(std::uint64_t start, const RemoteFile& file, const Path& partial) const;

  HubSettings settings_;
  std::string repository_;
};

}  // namespace giveway::client
