#include "cli/bench/trace.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::cli::bench {
namespace {

constexpr std::array<std::string_view, 3> kColumns = {"TIMESTAMP", "ContextTokens", "GeneratedTokens"};
/// Where each of kColumns stands in a row.
using Positions = std::array<std::size_t, kColumns.size()>;

std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells = split(replace_all(line, "\"", ""), ',');
  for (std::string& cell : cells) cell = std::string(trim(cell));
  return cells;
}

template <typename T>
std::optional<T> parse_number(const std::string& text) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || rest != end || !std::isfinite(value) || value < 0) return std::nullopt;
  return value;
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

Positions find_columns(std::string_view header, std::string_view name) {
  const std::vector<std::string> cells = cells_of(to_lower(header));
  Positions positions{};
  for (std::size_t i = 0; i < kColumns.size(); ++i) {
    positions[i] = std::ranges::find(cells, to_lower(kColumns[i])) - cells.begin();
    if (positions[i] == cells.size()) refuse("{} has no {} column. Name it in the first line.", name, kColumns[i]);
  }
  return positions;
}

TraceRow parse_row(std::string_view line, const Positions& positions, std::string_view place) {
  const std::vector<std::string> cells = cells_of(line);
  const auto read = [&](std::size_t column, auto parse, std::string_view kind) {
    const std::string cell = positions[column] < cells.size() ? cells[positions[column]] : "";
    const auto value = parse(cell);
    if (!value) refuse("{}: {} must be {}, not '{:.40}'.", place, kColumns[column], kind, cell);
    return *value;
  };
  return {.arrival = Seconds(read(0, parse_time, "a date and time, or seconds")),
          .prompt_tokens = read(1, parse_number<int>, "a count"),
          .reply_tokens = read(2, parse_number<int>, "a count")};
}

}  // namespace

std::vector<TraceRow> parse_trace(std::string_view text, std::string_view name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::optional<Positions> positions;
  std::vector<TraceRow> rows;
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    if (line.find_first_not_of(", \t\r") == std::string::npos) continue;
    if (positions) {
      rows.push_back(parse_row(line, *positions, fmt::format("{}, line {}", name, number)));
      rows.back().line = number;
    } else {
      positions = find_columns(line, name);
    }
  }
  if (rows.empty()) refuse("{} has no rows.", name);

  std::ranges::sort(rows, {}, [](const TraceRow& row) { return std::pair(row.arrival.count(), row.line); });
  const Seconds start = rows.front().arrival;
  for (TraceRow& row : rows) row.arrival -= start;
  return rows;
}

}  // namespace giveway::cli::bench
