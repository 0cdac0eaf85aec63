#pragma once

#include "data/line_reader.h"
#include "data/rows.h"

namespace giveway::data {

/// The most bytes in a document's row: about 500 tokens of English.
constexpr std::size_t kDocumentRow = 2000;

/// Cuts prose into rows of whole paragraphs, each under `text`. A longer paragraph is cut at a line, a sentence or a
/// word. `line` is kept at the start of the row that is being read.
void read_document(LineReader& reader, std::int64_t& line, const RowSink& sink);

}  // namespace giveway::data
