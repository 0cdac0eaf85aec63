#include "data/records.h"

#include <algorithm>

#include "base/json.h"
#include "base/strings.h"

namespace giveway::data {

Records::Records(const Path& path, char delimiter, std::int64_t& line)
    : raw_(path), delimiter_(delimiter), line_(line) {
  if (raw_.container() != bridge::Container::Workbook)
    table_ = bridge::open_table(open_stream(path), delimiter, kLargestRow);
}

std::optional<Cells> Records::next() {
  while (true) {
    raw_.skip("\r\n");
    line_ = raw_.line();
    std::optional<Cells> cells = table_ ? next_in_csv(**table_) : next_in_sheet();
    if (!cells) return std::nullopt;
    for (std::string& cell : *cells) cell = with_lf(cell);
    if (std::ranges::any_of(*cells, [](const std::string& cell) { return !trim(cell).empty(); })) return cells;
  }
}

std::optional<Cells> Records::next_in_csv(bridge::Table& table) {
  const bridge::Record record = text::bridge_call("The file cannot be read", [&] { return table.next_record(); });
  if (record.too_large) refuse_large_row();
  if (record.not_utf8) refuse("The text is not UTF-8. Save the file as CSV in UTF-8.");
  if (record.fields.empty()) return std::nullopt;
  check_quotes(record.end);
  Cells cells;
  for (const rust::String& field : record.fields) cells.emplace_back(field);
  return cells;
}

std::optional<Cells> Records::next_in_sheet() {
  if (raw_.peek() == LineReader::kEnd) return std::nullopt;
  return parse_json(raw_.rest_of_line(), "The row").get<Cells>();
}

/// The library accepts any use of quotes, and then silently drops them or joins rows.
void Records::check_quotes(std::uint64_t end) {
  enum : std::uint8_t { kStart, kBare, kQuoted, kClosed } place = kStart;
  while (raw_.offset() < end && raw_.peek() != LineReader::kEnd) {
    const int byte = raw_.get();
    if (byte == '"' && place != kBare) {
      place = place == kQuoted ? kClosed : kQuoted;
    } else if (place != kQuoted && (byte == delimiter_ || byte == '\r' || byte == '\n')) {
      place = kStart;
    } else if (place == kClosed && byte != ' ') {
      refuse(
          "A cell starts with a quote, and goes on after the next one. Put all of it in quotes, and double those "
          "inside.");
    } else if (place == kStart) {
      place = kBare;
    }
  }
  if (place == kQuoted) refuse("A quote is opened and never closed.");
}

}  // namespace giveway::data
