#pragma once

#include "cli/row_files.h"

namespace giveway::cli {

struct EvalOptions {
  std::string file;
  std::vector<std::string> models;
  RowFlags rows;
  int show_wrong = 5;
  std::optional<std::string> rows_path;
  bool json = false;
};

void eval(const client::Server& server, const EvalOptions& options);

}  // namespace giveway::cli
