#pragma once

#include "data/prepare.h"

namespace giveway::data {

/// Of rows' lengths, in tokens.
struct LengthSpread {
  int min;
  int p50;
  int p95;
  int max;
};

/// A row as the model sees it.
struct ShownRow {
  struct Span {
    std::string text;
    bool trained;
    int sequence;
  };

  std::int64_t line = 0;
  /// A template that rewrites past turns gives a sequence for each turn. `spans` has those of the first few.
  int sequences = 1;
  std::vector<Span> spans;
};

/// What became of a file's rows.
struct FileReport {
  std::int64_t rows = 0;
  std::int64_t truncated = 0;
  std::int64_t skipped = 0;
  Lines too_long;
  std::int64_t tokens = 0;
  std::int64_t trained_tokens = 0;
  // Absent if no row has anything to train.
  std::optional<LengthSpread> lengths;
  std::optional<ShownRow> first_row;
};

/// Of a preference pair, it shows the preferred side.
FileReport report_on(const Prepared& file, const text::Tokenizer& tokenizer, const train::Objective& objective);

}  // namespace giveway::data
