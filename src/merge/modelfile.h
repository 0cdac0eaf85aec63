#pragma once

#include "merge/description.h"

namespace giveway::merge {

/// Ollama's recipe for a GGUF file beside it. Ollama's templates are Go's, so this one is put together from what the
/// served template writes around and between turns. Where that does not give the same prompts, it adds a warning.
std::string modelfile(const Description& description, std::string_view gguf_name,
                      const std::optional<std::string>& instruction, std::vector<std::string>& warnings);

}  // namespace giveway::merge
