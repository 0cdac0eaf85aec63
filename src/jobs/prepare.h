#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jobs/dataset.h"
#include "jobs/workshop.h"

namespace giveway::jobs {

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

struct Data {
  Prepared training;
  std::optional<Prepared> validation;
  std::optional<Prepared> check;  ///< The gate's.
  std::int64_t steps_per_epoch = 0;
  std::size_t memory_bytes = 0;
  std::vector<std::string> warnings;
  /// Why the job cannot train, if it cannot. A dry run reports it, and a job fails with it.
  std::optional<std::string> obstacle;
};

/// Refuses rows of this many tokens if the model's context or training's memory cannot hold them.
void check_room(const Workshop& workshop, const Settings& settings, int tokens);

/// Settles what a request left open, which is the method and the longest row. Refuses what memory cannot hold.
void settle(const Workshop& workshop, Settings& settings);

/// Reads a job's files through. `between` is called after each row, and may throw. A bad row is a refusal.
Data prepare(const Workshop& workshop, const Settings& settings, const std::function<void()>& between);

}  // namespace giveway::jobs
