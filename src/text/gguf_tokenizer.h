#pragma once

#include <string>

#include "formats/gguf_file.h"

namespace giveway::text {

/// The `tokenizer.json` that gives the same tokens as a GGUF file's vocabulary. Refuses a kind that it does not know.
std::string tokenizer_json(const formats::GgufFile& file);

}  // namespace giveway::text
