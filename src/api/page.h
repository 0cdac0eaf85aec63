#pragma once

#include <optional>

#include "http/message.h"

namespace giveway::api {

/// One of the live page's files, if that is what is asked for. They need no key, and hold nothing of the server's.
std::optional<http::Response> page_file(const http::Request& request);

}  // namespace giveway::api
