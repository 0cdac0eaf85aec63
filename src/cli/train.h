#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/pacing.h"
#include "cli/row_files.h"

namespace giveway::cli {

struct TrainOptions {
  std::vector<std::string> files;
  RowFlags rows;
  std::optional<std::string> validation;
  std::optional<std::string> name;
  std::optional<std::string> from;
  std::optional<std::string> method;
  std::optional<double> beta;
  std::optional<std::string> epochs;  ///< A number, or "enough".
  std::optional<int> batch_size;
  std::optional<int> rank;
  std::optional<double> alpha;
  std::vector<std::string> targets;
  std::optional<int> top_layers;
  std::optional<double> learning_rate;
  std::optional<std::string> schedule;
  std::optional<int> max_seq_len;
  std::optional<std::string> fit;
  std::optional<std::string> promote_to;
  std::optional<std::string> check_file;
  std::optional<double> check_margin;
  PacingOptions pacing;
  bool dry_run = false;
  bool detach = false;
  bool json = false;
};

void train(const client::Server& server, const TrainOptions& options);

}  // namespace giveway::cli
