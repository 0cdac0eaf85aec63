#pragma once

#include "api/context.h"

namespace giveway::api {

/// The newest job that /train started.
std::optional<jobs::Job> newest_direct_job(const Context& context);

/// The body of GET /train.
Json train_status(const Context& context);

}  // namespace giveway::api
