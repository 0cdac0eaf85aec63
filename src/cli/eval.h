#pragma once

#include "client/server.h"

namespace giveway::cli {

struct EvalOptions {
  std::string file;
  std::vector<std::string> models;
  bool json = false;
};

void eval(const client::Server& server, const EvalOptions& options);

}  // namespace giveway::cli
