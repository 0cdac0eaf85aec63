#pragma once

#include <ggml.h>

#include <cstddef>
#include <span>

#include "kernels/simd/tiles.h"

namespace giveway::kernels {

/// Whether weights of this type and shape have a tiled form.
bool can_tile(ggml_type type, std::int64_t inputs, std::int64_t outputs);

/// Rearranges whole tiles' worth of ggml's rows, in place. No value changes.
void tile_rows(ggml_type type, std::span<std::byte> rows, std::int64_t inputs);

TileType tile_type(ggml_type type);

}  // namespace giveway::kernels
