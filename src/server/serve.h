#pragma once

#include <optional>
#include <string>
#include <vector>

namespace giveway::server {

struct ServeOptions {
  std::string model;
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> state_dir;
  std::optional<std::string> api_key;
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> aliases;
  std::vector<std::string> devices = {"auto"};
  std::vector<std::string> workers;
  std::string gpu_layers = "auto";
  std::optional<int> threads;
  int context = 0;  ///< 0 is the model's own, as far as memory allows.
  int parallel = 8;
  std::optional<double> cache_mib;
  std::optional<std::string> cache_type;
  std::string quant = "q8_0";
  std::string kernels = "auto";
  std::optional<std::string> template_file;
  std::vector<std::string> loras;
  std::string max_slowdown = "10%";
  double slice_ms = 5;
  std::optional<double> max_gap_ms;
  std::optional<int> train_threads;
  bool dedicated = false;
  std::optional<int> train_mib;
  std::optional<std::string> train_dir;
  double timeout_seconds = 120;
  double drain_seconds = 30;
  bool record = false;
  double conversations_mib = 256;
  std::optional<std::string> learn;
  int learn_after = 20;
  std::optional<std::string> check_file;
  std::optional<std::string> example;  ///< A training file, for the hints that are printed at the start.
};

/// Loads the model and serves it, until SIGINT or SIGTERM.
void serve(const ServeOptions& options);

}  // namespace giveway::server
