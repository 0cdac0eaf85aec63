#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/fit.h"
#include "train/objective.h"

namespace giveway::data {

/// A file of rows.
struct Source {
  Path path;
  std::string filename;  ///< The user's name for it.
};

/// Some rows of a file: how many, and the lines of the first few.
struct Lines {
  std::int64_t count = 0;
  std::vector<std::int64_t> first;

  void add(std::int64_t line);
};

/// One file, tokenized, and what became of its rows.
struct Prepared {
  Dataset examples;
  std::string filename;
  std::vector<int> lengths;  ///< Of every row, as it was given.
  Lines too_long;
  Lines empty;
  std::int64_t truncated = 0;
  std::vector<std::int64_t> skipped;  ///< Rows' indices.
  std::int64_t first_line = 0;        ///< Of the first example.
  int most_pages = 0;                 ///< That one pack must hold.
};

/// What a user should know of some files before they are used.
struct Findings {
  std::vector<std::string> warnings;
  /// Why they cannot be used, if they cannot. Only the first reason is kept.
  std::optional<std::string> obstacle;
};

/// Whether the first row is a preference pair. A row that cannot be read is not.
bool starts_with_pair(const Source& source);

/// Reads a file through. `between` is called often, and may throw. A bad row is a refusal, as is one that does not suit
/// the objective.
Prepared prepare(const chat::Prompter& prompter, const Source& source, const train::Objective& objective,
                 const FitOptions& options, const Path& scratch, const std::function<void()>& between);

/// Adds what is to be said of a file that was prepared with these options.
void review(const Prepared& file, const FitOptions& options, Findings& findings);

}  // namespace giveway::data
