#pragma once

#include <array>
#include <optional>
#include <vector>

#include "data/line_reader.h"
#include "text/bridge_call.h"

namespace giveway::data {

using Cells = std::vector<std::string>;

/// A table's reader tries each, until it finds its header.
constexpr std::array kDelimiters = {',', '\t', ';', '|'};
constexpr int kMostRecordsAboveHeader = 20;

/// The records of a CSV file. `line` is kept at the start of the one that is being read.
class Records {
 public:
  Records(const Path& path, char delimiter, std::int64_t& line);

  /// The next record that is not blank.
  std::optional<Cells> next();

 private:
  void check_quotes(std::uint64_t end);
  bridge::Record read();

  rust::Box<bridge::Table> table_;
  LineReader raw_;
  char delimiter_;
  std::int64_t& line_;
};

}  // namespace giveway::data
