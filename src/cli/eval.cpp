#include "cli/eval.h"

#include <fmt/format.h>

#include "client/output.h"
#include "client/reply.h"
#include "client/upload.h"

namespace giveway::cli {

using client::decimal;
using client::print_json;
using client::print_note;
using client::print_table;
using client::shown;
using client::Table;
using client::Upload;

void eval(const client::Server& server, const EvalOptions& options) {
  const Upload file(server, options.file);
  const Json reply = server.post("/v1/evaluations", {{"file", file.id()}, {"models", options.models}});
  if (options.json) return print_json(reply);
  for (const Json& warning : client::field(reply, "warnings")) print_note("warning: " + warning.get<std::string>());
  const bool pairs = client::number_at(reply, "results.0.preference_loss").has_value();
  Table table = {{"MODEL", "LOSS", "EXACT MATCH"}};
  if (pairs) table.back().emplace_back("PREFERENCE LOSS");
  for (const Json& result : client::field(reply, "results")) {
    table.push_back({shown(result, "model"), decimal(client::number_at(result, "loss"), 4),
                     fmt::format("{} of {}", shown(result, "exact_rows"), shown(reply, "rows"))});
    if (pairs) table.back().push_back(decimal(client::number_at(result, "preference_loss"), 4));
  }
  print_table(table);
}

}  // namespace giveway::cli
