#pragma once

#include "catalog/base.h"
#include "engine/options.h"
#include "server/serve.h"

namespace giveway::server {

/// Fills in what the flags left open, from the memory that is free. Call it once the weights are in place. Both refuse
/// flags that contradict each other.
catalog::Limits limits_for(const ServeOptions& flags, const model::Model& model);
engine::Options engine_options(const ServeOptions& flags, const model::Model& model, int threads);

}  // namespace giveway::server
