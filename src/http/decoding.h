#pragma once

#include <string_view>

#include "http/message.h"

namespace giveway::http {

/// Fills in the path and the query.
void decode_target(std::string_view target, Request& request);

/// Fills in the form, from the multipart body in `spool`.
void decode_form(const File& spool, Request& request);

}  // namespace giveway::http
