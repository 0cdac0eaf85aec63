#pragma once

#include <optional>
#include <string>

#include "client/server.h"

namespace giveway::cli {

struct ExportOptions {
  std::string name;
  std::string path;
  std::optional<std::string> format;  ///< Without it, the path's extension decides between gguf and peft.
  std::optional<std::string> quant;
  std::optional<std::string> base_id;
};

void export_adapter(const client::Server& server, const ExportOptions& options);

}  // namespace giveway::cli
