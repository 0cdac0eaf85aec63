#include "data/table_rows.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/strings.h"
#include "data/records.h"
#include "data/row_forms.h"

namespace giveway::data {
namespace {

/// As in a spreadsheet. A wider record is no header: the time to read one grows with the square of its cells.
constexpr std::size_t kMostColumns = 16'384;
/// In a table of one column, commas and tabs are text.
constexpr char kNoDelimiter = '\x1F';

struct Header {
  char delimiter;
  int records_above;
  Cells columns;        ///< In lower case.
  bool spaced = false;  ///< A space follows each delimiter, as people type lists.

  /// A lone word, such as "Conversations", may be a title.
  auto rank() const { return std::tuple(columns.size() > 1, -records_above, columns.size()); }
};

std::optional<Header> find_header(const Path& path, char delimiter, std::int64_t& line) {
  Records records(path, delimiter, line);
  std::optional<Header> lone;
  for (int above = 0; above <= kMostRecordsAboveHeader; ++above) {
    std::optional<Cells> cells = records.next();
    if (!cells) break;
    if (cells->size() > kMostColumns) continue;
    const bool spaced =
        std::all_of(cells->begin() + 1, cells->end(), [](const std::string& cell) { return cell.starts_with(' '); });
    Json keys = Json::object();
    for (std::string& cell : *cells) keys[cell = to_lower(trim(cell))] = "";
    if (!names_a_form(keys)) continue;
    if (cells->size() > 1) return Header{delimiter, above, *cells, spaced};
    if (!lone) lone = {kNoDelimiter, above, *cells};
  }
  return lone;
}

Header choose_header(const Path& path, std::int64_t& line) {
  const std::int64_t first_line = line;
  std::optional<Header> best;
  std::optional<std::pair<std::int64_t, std::string>> trouble;
  for (const char delimiter : kDelimiters) {
    try {
      const std::optional<Header> found = find_header(path, delimiter, line);
      if (found && (!best || found->rank() > best->rank())) best = found;
    } catch (const Error& error) {  // The wrong delimiter misreads quotes, so this counts only if none is right.
      if (!trouble) trouble.emplace(line, error.what());
    }
  }
  if (best) return *best;
  line = trouble ? trouble->first : first_line;
  if (trouble) refuse("{}", trouble->second);
  refuse("No header was found. {}", kKnownForms);
}

void drop_spaces(Cells& cells) {
  for (std::string& cell : std::span(cells).subspan(1)) {
    if (cell.starts_with(" \""))
      refuse("A space stands before a quote, so the quote would be text. Remove the spaces between cells.");
    if (cell.starts_with(' ')) cell.erase(0, 1);
  }
}

Json row_of(const Cells& columns, const Cells& cells) {
  Json row = Json::object();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (i >= columns.size() || columns[i].empty()) {
      // A column with no name before the others is an index, as pandas writes one.
      if (i == 0 || trim(cells[i]).empty()) continue;
      refuse("Cell {} has no column in the header. If it belongs to the cell before it, put that text in quotes.",
             i + 1);
    }
    const bool nested =
        columns[i] == "messages" || columns[i] == "conversations" || columns[i] == "history" || columns[i] == "tools";
    row[columns[i]] = !nested                  ? Json(cells[i])
                      : trim(cells[i]).empty() ? Json()
                                               : parse_json(cells[i], "'" + columns[i] + "'");
  }
  for (std::size_t i = cells.size(); i < columns.size() && !names_a_form(row); ++i) {
    if (!columns[i].empty()) refuse("The row ends before its '{}' cell.", columns[i]);
  }
  return row;
}

}  // namespace

void read_table(const Path& path, std::int64_t& line, const RowSink& sink) {
  const Header header = choose_header(path, line);
  Records records(path, header.delimiter, line);
  for (int i = 0; i <= header.records_above; ++i) records.next();
  for (const std::string& column : header.columns) {
    if (!column.empty() && std::ranges::count(header.columns, column) > 1)
      refuse("The header has two columns called '{}'.", column);
  }
  const auto repeats_header = [&](const Cells& cells) {
    // Files that were joined end to end each bring their BOM, behind which a quote is text.
    const auto name = [](const std::string& cell) {
      return to_lower(trim(replace_all(replace_all(cell, "\uFEFF", ""), "\"", "")));
    };
    return std::ranges::equal(cells, header.columns, {}, name);
  };
  while (std::optional<Cells> cells = records.next()) {
    if (header.spaced) drop_spaces(*cells);
    if (!repeats_header(*cells) && !sink(row_of(header.columns, *cells), line)) return;
  }
}

}  // namespace giveway::data
