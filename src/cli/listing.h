#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "client/server.h"

namespace giveway::cli {

struct Listing {
  std::string path;
  std::vector<std::string> header;
  std::function<std::vector<std::string>(const Json& item)> row;
  std::string when_empty;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  /// Shows the table in the reverse of the server's order.
  bool reversed = false;
};

/// Fetches a list's pages, and prints its items as a table or as one JSON list.
void print_listing(const client::Server& server, const Listing& listing, bool json);

}  // namespace giveway::cli
