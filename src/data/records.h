#pragma once

#include <array>
#include <optional>
#include <vector>

#include "data/line_reader.h"

namespace giveway::data {

using Cells = std::vector<std::string>;

/// A table's reader tries each, until it finds its header.
constexpr std::array kDelimiters = {',', '\t', ';', '|'};
constexpr int kMostRecordsAboveHeader = 20;

/// The records of a CSV file, or of a workbook, which needs no delimiter. `line` is kept at the start of the one that
/// is being read.
class Records {
 public:
  Records(const Path& path, char delimiter, std::int64_t& line);

  bool is_workbook() const { return !table_; }
  /// The next record that is not blank.
  std::optional<Cells> next();

 private:
  void check_quotes(std::uint64_t end);
  std::optional<Cells> next_in_csv(bridge::Table& table);
  std::optional<Cells> next_in_sheet();

  LineReader raw_;
  std::optional<rust::Box<bridge::Table>> table_;  ///< Unless it is a workbook.
  char delimiter_;
  std::int64_t& line_;
};

}  // namespace giveway::data
