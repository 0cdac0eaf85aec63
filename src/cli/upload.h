#pragma once

#include <string>

#include "client/server.h"

namespace giveway::cli {

/// A training file on the server, which is deleted again unless it is kept.
class Upload {
 public:
  Upload(const client::Server& server, const Path& path);
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  const std::string& id() const { return id_; }
  void keep() { kept_ = true; }

 private:
  const client::Server& server_;
  std::string id_;
  bool kept_ = false;
};

}  // namespace giveway::cli
