#include "jobs/rows.h"

#include <iterator>

#include "base/strings.h"
#include "jobs/line_reader.h"
#include "jobs/table_rows.h"

namespace giveway::jobs {
namespace {

/// White space, and the bytes of UTF-8's byte order mark.
constexpr std::string_view kBlank = " \t\r\n\xEF\xBB\xBF";

/// Lets the JSON parser read through a LineReader.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  LineReader* reader;

  char operator*() const { return static_cast<char>(reader->peek()); }
  Cursor& operator++() { return reader->get(), *this; }
  bool operator==(const Cursor&) const { return reader->peek() == LineReader::kEnd; }
};

void read_lines(LineReader& reader, std::int64_t& line, const RowSink& sink) {
  for (; reader.peek() != LineReader::kEnd; reader.skip(kBlank)) {
    line = reader.line();
    const std::string text = reader.rest_of_line();
    if (trim(text) == "{") refuse("The row goes on past its line. Put each row on one line, or all rows in one array.");
    if (!sink(parse_json(text, "The row"), line)) return;
  }
}

/// The parser drops each row once the sink has had it.
void read_array(LineReader& reader, std::int64_t& line, const RowSink& sink) {
  struct Enough : std::exception {};
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kMaxJsonDepth) refuse("The row is nested more than {} levels deep.", kMaxJsonDepth);
    if (depth != 1) return true;
    if (event != Json::parse_event_t::object_end) {
      line = reader.line();
      if (event != Json::parse_event_t::object_start) refuse("Each row must be a JSON object.");
      return true;
    }
    if (!sink(value, line)) throw Enough();
    return false;
  };
  try {
    const Json emptied = Json::parse(Cursor{&reader}, Cursor{&reader}, on_event);
  } catch (const Enough&) {
    return;
  } catch (const Json::exception& error) {
    line = reader.line();
    refuse("This is not valid JSON: {}.", parse_failure(error));
  }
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
    reader.peek() == '[' ? read_array(reader, line, sink) : read_lines(reader, line, sink);
  } catch (const Error& error) {
    if (error.fault() != Fault::kInvalid) throw;
    refuse("{}, line {}: {}", filename, line, error.what());
  }
}

}  // namespace giveway::jobs
