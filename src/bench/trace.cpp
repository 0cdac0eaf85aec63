#include "bench/trace.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "data/records.h"

namespace giveway::bench {
namespace {

constexpr std::array<std::string_view, 3> kColumns = {"TIMESTAMP", "ContextTokens", "GeneratedTokens"};
/// Where each of kColumns stands in a row.
using Positions = std::array<std::size_t, kColumns.size()>;

template <typename T>
std::optional<T> parse_number(const std::string& text) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || rest != end || !std::isfinite(value) || value < 0) return std::nullopt;
  return value;
}

/// pandas writes a count as 374.0. Any other point may be one between thousands.
std::optional<int> parse_count(const std::string& text) {
  return parse_number<int>(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
}

/// A time zone is ignored: only differences matter.
std::optional<double> parse_time(const std::string& text) {
  std::tm fields{};
  const std::string spaced = replace_all(text, "T", " ");
  const char* rest = ::strptime(spaced.c_str(), "%Y-%m-%d %H:%M:%S", &fields);
  if (rest == nullptr) return parse_number<double>(text);
  double fraction = 0;
  if (*rest == '.') std::from_chars(rest, spaced.data() + spaced.size(), fraction);
  return static_cast<double>(::timegm(&fields)) + fraction;
}

std::optional<Positions> find_columns(const data::Cells& cells) {
  const auto plain = [](std::string_view name) { return to_lower(trim(name)); };
  Positions positions{};
  for (std::size_t i = 0; i < kColumns.size(); ++i) {
    positions[i] = std::ranges::find(cells, plain(kColumns[i]), plain) - cells.begin();
    if (positions[i] == cells.size()) return std::nullopt;
  }
  return positions;
}

TraceRow parse_row(const data::Cells& cells, const Positions& positions, std::int64_t line) {
  const auto read = [&](std::size_t column, auto parse, std::string_view kind) {
    const std::string cell(positions[column] < cells.size() ? trim(cells[positions[column]]) : "");
    const auto value = parse(cell);
    if (!value) refuse("{} must be {}, not '{:.40}'.", kColumns[column], kind, cell);
    return *value;
  };
  return {.arrival = Seconds(read(0, parse_time, "a date and time, or seconds")),
          .prompt_tokens = read(1, parse_count, "a count"),
          .reply_tokens = read(2, parse_count, "a count"),
          .line = line};
}

/// Nothing if, with this delimiter, no record at the top names the columns.
std::optional<std::vector<TraceRow>> rows_by(char delimiter, const Path& path) {
  std::int64_t line = 1;
  data::Records records(path, delimiter, line);
  std::optional<Positions> positions;
  std::vector<TraceRow> rows;
  try {
    for (int above = 0; !positions; ++above) {
      const std::optional<data::Cells> cells = records.next();
      if (!cells || above > data::kMostRecordsAboveHeader) return std::nullopt;
      positions = find_columns(*cells);
    }
    while (const std::optional<data::Cells> cells = records.next()) rows.push_back(parse_row(*cells, *positions, line));
  } catch (const Error& error) {
    if (!positions) return std::nullopt;  // The wrong delimiter misreads quotes.
    refuse("{}, line {}: {}", path.filename().string(), line, error.what());
  }
  return rows;
}

std::vector<TraceRow> rows_in(const Path& path) {
  const File file = File::open(path);
  for (const char delimiter : data::kDelimiters) {
    std::optional<std::vector<TraceRow>> rows = rows_by(delimiter, path);
    if (rows && rows->empty()) refuse("{} has no rows.", file.name());
    if (rows) return std::move(*rows);
  }
  refuse("{} has no header with the columns {}. It must be CSV, in UTF-8.", file.name(), fmt::join(kColumns, ", "));
}

}  // namespace

std::vector<TraceRow> read_trace(const Path& path) {
  std::vector<TraceRow> rows = rows_in(path);
  std::ranges::sort(rows, {}, [](const TraceRow& row) { return std::pair(row.arrival.count(), row.line); });
  const Seconds start = rows.front().arrival;
  for (TraceRow& row : rows) row.arrival -= start;
  return rows;
}

}  // namespace giveway::bench
