#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace giveway::client {

/// Whether this has the form `owner/name` or `owner/name:QUANT`. A relative path may have it too.
bool is_hub_id(std::string_view text);

/// Gives a model of the Hugging Face hub from huggingface_hub's cache, after downloading what is not there yet. The
/// result is the snapshot's folder, or a GGUF file (the first, if it is split) when the id names a quantization or
/// the repository has no safetensors. A model that is whole in the cache needs no network.
Path fetch_model(const std::string& id);

/// The same from the cache alone. Nothing if it is not whole there.
std::optional<Path> cached_model(const std::string& id);

}  // namespace giveway::client
