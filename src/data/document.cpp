#include "data/document.h"

#include "base/strings.h"

namespace giveway::data {
namespace {

/// Where a row ends, in text that is longer than one.
std::size_t cut_in(std::string_view text) {
  const std::string_view row = text.substr(0, kDocumentRow);
  for (const std::string_view boundary : {"\n\n", "\n", ". ", "。", " "}) {
    const std::size_t at = row.rfind(boundary);
    if (at != std::string_view::npos && at > 0) return at + boundary.size();
  }
  std::size_t at = kDocumentRow;
  while (at > 1 && (text[at] & 0xC0) == 0x80) --at;
  return at;
}

Json document_row(std::string_view text) {
  Json row = {{"text", text.substr(0, text.find_last_not_of(" \t\n") + 1)}};
  try {
    std::ignore = row.dump();
  } catch (const Json::type_error&) {
    refuse("The text is not UTF-8. Save the file in UTF-8.");
  }
  return row;
}

/// A line ends in LF, with no blanks before it.
void append(std::string& text, LineReader& reader) {
  const int byte = reader.get();
  if (byte != '\r' && byte != '\n') return text.push_back(static_cast<char>(byte));
  if (byte == '\r' && reader.peek() == '\n') reader.get();
  text.resize(text.find_last_not_of(" \t") + 1);
  text += '\n';
}

}  // namespace

void read_document(LineReader& reader, std::int64_t& line, const RowSink& sink) {
  std::string text;
  const auto pass = [&](std::size_t bytes) {
    line += std::ranges::count(std::string_view(text).substr(0, bytes), '\n');
    text.erase(0, bytes);
  };
  while (!text.empty() || reader.peek() != LineReader::kEnd) {
    while (text.size() <= kDocumentRow && reader.peek() != LineReader::kEnd) append(text, reader);
    if (text.starts_with('\n')) {
      pass(text.find_first_not_of('\n'));
      continue;
    }
    const std::size_t end = text.size() > kDocumentRow ? cut_in(text) : text.size();
    const std::string_view row = std::string_view(text).substr(0, end);
    if (!trim(row).empty() && !sink(document_row(row), line)) return;
    pass(end);
  }
}

}  // namespace giveway::data
