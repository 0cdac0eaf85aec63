#include "data/records.h"

#include <algorithm>

#include "base/strings.h"

namespace giveway::data {

Records::Records(const Path& path, char delimiter, std::int64_t& line)
    : table_(bridge::open_table(text::bridge_bytes(path.native()), delimiter, kLargestRow)),
      raw_(path),
      delimiter_(delimiter),
      line_(line) {}

std::optional<Cells> Records::next() {
  while (true) {
    raw_.skip("\r\n");
    line_ = raw_.line();
    const bridge::Record record = read();
    if (record.too_large) refuse_large_row();
    if (record.fields.empty()) return std::nullopt;
    check_quotes(record.end);
    Cells cells;
    for (const rust::String& field : record.fields) {
      cells.push_back(with_lf({field.data(), field.size()}));
    }
    if (std::ranges::any_of(cells, [](const std::string& cell) { return !trim(cell).empty(); })) return cells;
  }
}

/// The library accepts any use of quotes, and then silently drops them or joins rows.
void Records::check_quotes(std::uint64_t end) {
  enum : std::uint8_t { kStart, kBare, kQuoted, kClosed } place = kStart;
  while (raw_.offset() < end) {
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

bridge::Record Records::read() {
  try {
    return table_->next_record();
  } catch (const rust::Error&) {
    refuse("The text is not UTF-8. Save the file as CSV in UTF-8.");
  }
}

}  // namespace giveway::data
