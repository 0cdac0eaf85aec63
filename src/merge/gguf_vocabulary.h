#pragma once

#include <gguf.h>

#include "merge/description.h"

namespace giveway::merge {

/// Adds a folder's tokenizer to a GGUF header, as llama.cpp reads one.
void add_vocabulary(const Description& description, gguf_context* header);

/// Whether the header's tokenizer cuts a sample conversation as the served one does.
bool tokenizes_alike(const gguf_context* header, const chat::Prompter& prompter, const Path& scratch);

}  // namespace giveway::merge
