#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.h"

namespace giveway::api {

/// Who may call. Any web page can make a browser send requests here, so foreign hosts and origins are refused outright.
struct Guard {
  std::optional<std::string> api_key;
  std::vector<std::string> hosts;    ///< Beside localhost and bare addresses. Each may have a shell's wildcards.
  std::vector<std::string> origins;  ///< Beside the server's own. So may these.

  /// A refusal or the answer to a preflight, or nothing if the request may go on. It adds the CORS headers.
  std::optional<http::Response> check_sender(const http::Request& request, http::Values& headers) const;
  /// A refusal, if there is a key and the request lacks it.
  std::optional<http::Response> check_key(const http::Request& request) const;
};

}  // namespace giveway::api
