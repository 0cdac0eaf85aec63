#include "cli/listing.h"

#include <algorithm>

#include "client/output.h"

namespace giveway::cli {

using client::print_json;
using client::print_line;
using client::print_note;
using client::print_table;
using client::Table;

void print_listing(const client::Server& server, const Listing& listing, bool json) {
  Json items = Json::array();
  bool has_more = false;
  server.list(listing.path, [&](const Json& item) {
    has_more = items.size() == listing.limit;
    if (!has_more) items.push_back(item);
    return !has_more;
  });

  if (json) {
    print_json({{"object", "list"}, {"data", items}, {"has_more", has_more}});
  } else if (items.empty()) {
    print_line(listing.when_empty);
  } else {
    Table table = {listing.header};
    for (const Json& item : items) table.push_back(listing.row(item));
    if (listing.reversed) std::reverse(table.begin() + 1, table.end());
    print_table(table);
    if (has_more) print_note("There are more. Raise --limit to see them.");
  }
}

}  // namespace giveway::cli
