#pragma once

#include "infer/kv_pool.h"

namespace giveway::infer {

/// Runs each sequence's one unread token through the model, in one graph. `logits` gets a row for each.
void decode(const model::Model& model, const KvPool& pool, std::span<const Sequence* const> sequences,
            device::Lane& lane, std::vector<float>& logits);

}  // namespace giveway::infer
