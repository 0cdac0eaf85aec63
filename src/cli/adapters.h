#pragma once

#include <optional>
#include <string>

#include "client/server.h"

namespace giveway::cli {

struct AdaptersOptions {
  std::string name;
  std::vector<std::string> names;  ///< To delete.
  bool with_checkpoints = false;
  /// A .gguf file or a PEFT folder.
  std::string path;
  /// For an export: "gguf" or "peft". Without it, the path's extension decides.
  std::optional<std::string> format;
  std::string stable;
  std::vector<std::string> replicas;
  bool json = false;
};

void list_adapters(const client::Server& server, const AdaptersOptions& options);
void promote_adapter(const client::Server& server, const AdaptersOptions& options);
void roll_back(const client::Server& server, const AdaptersOptions& options);
void load_adapter(const client::Server& server, const AdaptersOptions& options);
/// Tries every replica, and fails at the end if any did.
void push_adapter(const client::Server& server, const AdaptersOptions& options);
void delete_adapters(const client::Server& server, const AdaptersOptions& options);
void export_adapter(const client::Server& server, const AdaptersOptions& options);

}  // namespace giveway::cli
