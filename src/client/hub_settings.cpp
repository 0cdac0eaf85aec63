#include "client/hub_settings.h"

#include <cstdlib>

#include "base/strings.h"

namespace giveway::client {
namespace {

std::string variable(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

Path path_variable(const char* name, const Path& fallback) {
  const std::string path = variable(name, fallback);
  return path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const Path home = path_variable("HF_HOME", path_variable("XDG_CACHE_HOME", "~/.cache") / "huggingface");

  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();

  std::string token = variable("HF_TOKEN");
  const Path token_file = path_variable("HF_TOKEN_PATH", home / "token");
  if (token.empty() && std::filesystem::is_regular_file(token_file)) token = read_file(token_file);

  const std::string offline = to_lower(variable("HF_HUB_OFFLINE"));
  return {.cache = path_variable("HF_HUB_CACHE", home / "hub"),
          .endpoint = endpoint,
          .token = std::string(trim(token)),
          .offline = offline == "1" || offline == "true" || offline == "yes" || offline == "on"};
}

}  // namespace giveway::client
