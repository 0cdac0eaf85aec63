#include "data/rows.h"

#include "base/strings.h"
#include "data/line_reader.h"
#include "data/table_rows.h"

namespace giveway::data {
namespace {

/// White space, and the bytes of UTF-8's byte order mark.
constexpr std::string_view kBlank = " \t\r\n\xEF\xBB\xBF";

void read_lines(LineReader& reader, std::int64_t& line, const RowSink& sink) {
  for (; reader.peek() != LineReader::kEnd; reader.skip(kBlank)) {
    line = reader.line();
    const std::string text = reader.rest_of_line();
    if (trim(text) == "{") refuse("The row goes on past its line. Put each row on one line, or all rows in one array.");
    if (!sink(parse_json(text, "The row"), line)) return;
  }
}

/// The text of the object that the reader is at, up to its closing brace or the file's end.
std::string next_object(LineReader& reader) {
  std::string text;
  bool quoted = false;
  for (int depth = 0; reader.peek() != LineReader::kEnd && (depth > 0 || text.empty());) {
    const auto byte = static_cast<char>(reader.get());
    text += byte;
    if (byte == '\\' && reader.peek() != LineReader::kEnd) text += static_cast<char>(reader.get());
    if (byte == '"') quoted = !quoted;
    if (!quoted && (byte == '{' || byte == '}')) depth += byte == '{' ? 1 : -1;
    if (text.size() > kLargestRow) refuse_large_row();
  }
  return text;
}

/// Only one row is in memory at a time.
void read_array(LineReader& reader, std::int64_t& line, const RowSink& sink) {
  const auto next_byte = [&] {
    reader.skip(kBlank);
    line = reader.line();
    return reader.peek();
  };
  reader.get();
  for (bool more = next_byte() != ']'; more;) {
    if (next_byte() == ']') refuse("This is not valid JSON: there is a comma after the last row.");
    if (next_byte() != '{') refuse("Each row must be a JSON object.");
    if (!sink(parse_json(next_object(reader), "The row"), line)) return;
    more = next_byte() == ',';
    if (more) reader.get();
  }
  if (reader.get() != ']') refuse("This is not valid JSON: a comma or the array's closing bracket is missing.");
  if (next_byte() != LineReader::kEnd) refuse("This is not valid JSON: there is more after the array's end.");
}

void refuse_other_formats(const Path& path, const std::string& filename) {
  const File file = File::open(path);
  std::string start(std::min<std::uint64_t>(file.size(), 4), '\0');
  file.read_at(0, start.data(), start.size());
  if (start.starts_with("PK\3\4") || start.starts_with("\x1F\x8B") || start == "PAR1") {
    refuse("{} is a workbook, an archive or Parquet. Save its rows as CSV or JSONL.", filename);
  }
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") || start.find('\0') != std::string::npos) {
    refuse("{} is UTF-16 or UTF-32. Save it as UTF-8.", filename);
  }
}

}  // namespace

void read_rows(const Path& path, const std::string& filename, const RowSink& sink) {
  refuse_other_formats(path, filename);
  LineReader reader(path);
  reader.skip(kBlank);
  if (reader.peek() == LineReader::kEnd) return;
  const std::string name = to_lower(filename);
  const bool named_table = name.ends_with(".csv") || name.ends_with(".tsv");
  const bool json = name.ends_with(".jsonl") || name.ends_with(".json") ||
                    (!named_table && (reader.peek() == '{' || reader.peek() == '['));
  std::int64_t line = reader.line();
  try {
    if (!json) return read_table(path, line, sink);
    if (reader.peek() == '[') return read_array(reader, line, sink);
    read_lines(reader, line, sink);
  } catch (const Error& error) {
    if (error.fault() != Fault::kInvalid) throw;
    refuse("{}, line {}: {}", filename, line, error.what());
  }
}

}  // namespace giveway::data
