#pragma once

#include <string>

#include "base/file.h"

namespace giveway::client {

struct HubSettings {
  /// Reads the variables and the token file of huggingface_hub, with its defaults.
  static HubSettings from_environment();

  Path cache;
  /// Has no slash at its end.
  std::string endpoint;
  std::string token;
  bool offline = false;
};

}  // namespace giveway::client
