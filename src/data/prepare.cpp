#include "data/prepare.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "data/rows.h"
#include "train/pass.h"

namespace giveway::data {
namespace {

constexpr std::size_t kLinesShown = 10;

void count_row(const Fitted& fitted, std::int64_t line, int limit, bool paired, Prepared& file) {
  if (fitted.examples.empty()) file.skipped.push_back(std::ssize(file.lengths));
  file.lengths.push_back(fitted.full_tokens);
  if (fitted.full_tokens == 0) file.empty.add(line);
  if (fitted.full_tokens > limit && fitted.examples.size() <= 1) {
    file.too_long.add(line);
    file.truncated += std::ssize(fitted.examples);
  }
  for (const train::Example& example : fitted.examples) {
    if (file.examples.size() == 0) file.first_line = line;
    file.examples.add(example);
    int pages = 0;
    for (const train::Sample& sample : example) {
      pages = (paired ? pages : 0) + train::Pass::pages_for(static_cast<int>(sample.tokens.size()));
      file.most_pages = std::max(file.most_pages, pages);
    }
  }
}

std::string rows_at(const Lines& lines) {
  const char* plural = lines.count == 1 ? "" : "s";
  return fmt::format("{} row{} (line{} {}{})", lines.count, plural, plural, fmt::join(lines.first, ", "),
                     lines.count > std::ssize(lines.first) ? " and more" : "");
}

}  // namespace

void Lines::add(std::int64_t line) {
  ++count;
  if (first.size() < kLinesShown) first.push_back(line);
}

bool starts_with_pair(const Source& source) {
  bool pair = false;
  try {
    read_rows(source.path, source.filename, [&](const Json& row, std::int64_t) {
      pair = std::holds_alternative<Pair>(read_row(row, true));
      return false;
    });
  } catch (const Error&) {
    return false;  // prepare() meets the same row, and refuses it.
  }
  return pair;
}

Prepared prepare(const chat::Prompter& prompter, const Source& source, const train::Objective& objective,
                 const FitOptions& options, const Path& scratch, const std::function<void()>& between) {
  const bool pairs = train::takes_pairs(objective);
  const Fitter fitter(prompter, options, std::cref(between));
  Prepared file{Dataset(scratch)};
  file.filename = source.filename;
  read_rows(source.path, source.filename, [&](const Json& json, std::int64_t line) {
    const Row row = read_row(json, prompter.chat_template().has_value());
    if (std::holds_alternative<Pair>(row) != pairs) {
      refuse("The row is {}a preference pair, and the job's method is {}.", pairs ? "not " : "",
             train::name_of(objective));
    }
    count_row(fitter.fit(row), line, options.max_tokens, pairs, file);
    between();
    return true;
  });
  return file;
}

void review(const Prepared& file, const FitOptions& options, Findings& findings) {
  const auto block = [&](std::string reason) {
    if (!findings.obstacle) findings.obstacle = std::move(reason);
  };
  if (file.lengths.empty()) return block(fmt::format("{} has no rows.", file.filename));
  if (file.empty.count > 0)
    findings.warnings.push_back(
        fmt::format("{} has {} with nothing to train, which will be skipped.", file.filename, rows_at(file.empty)));
  if (file.too_long.count > 0) {
    const std::string fact =
        fmt::format("{} has {} longer than the limit of {} tokens (max_seq_len); the longest has {}.", file.filename,
                    rows_at(file.too_long), options.max_tokens, std::ranges::max(file.lengths));
    if (options.fit == Fit::kRefuse)
      return block(fact + " Raise the limit, or set fit to skip, keep_tail or drop_oldest.");
    if (file.examples.size() == 0) return block(fact + " No trained token is left.");
    findings.warnings.push_back(fmt::format("{} With fit {}, {} will be truncated and {} skipped.", fact,
                                            name_of(options.fit), file.truncated,
                                            file.too_long.count - file.truncated));
  }
  if (file.examples.size() == 0) block(fmt::format("No row of {} has anything to train.", file.filename));
}

}  // namespace giveway::data
