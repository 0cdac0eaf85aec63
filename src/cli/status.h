#pragma once

#include "client/server.h"

namespace giveway::cli {

struct StatusOptions {
  bool json = false;
};

void show_status(const client::Server& server, const StatusOptions& options);

}  // namespace giveway::cli
