#include "cli/cleanup.h"

#include "base/error.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::cli {
namespace {

using client::field;
using client::print_line;

void print_notices(const Json& reply) {
  for (const Json& notice : field(reply, "notices")) client::print_note("note: " + notice.get<std::string>());
}

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void prune(const client::Server& server, const PruneOptions& options) {
  const Json reply = server.post("/v1/prune", {{"uploads", options.uploads}, {"dry_run", options.dry_run}});
  if (options.json) return client::print_json(reply);
  const Json& checkpoints = field(reply, "deleted_checkpoints");
  const Json& files = field(reply, "deleted_files");
  for (const Json& checkpoint : checkpoints) print_line(checkpoint.get<std::string>());
  for (const Json& file : files)
    print_line(fmt::format("{} ({})", client::shown(file, "id"), client::shown(file, "filename")));
  print_line(fmt::format("{} {}{}: {}.", options.dry_run ? "Would delete" : "Deleted",
                         count_of(checkpoints.size(), "checkpoint"),
                         options.uploads ? " and " + count_of(files.size(), "upload") : "",
                         client::byte_size(client::number_at(reply, "freed_bytes"))));
  print_notices(reply);
}

void delete_each(const client::Server& server, const std::vector<std::string>& names,
                 const std::function<std::string(const std::string&)>& path_of, bool json) {
  int refused = 0;
  for (const std::string& name : names) {
    try {
      const Json reply = server.remove(path_of(name));
      const std::size_t checkpoints = field(reply, "deleted_checkpoints").size();
      client::print_outcome(
          reply, json, "Deleted " + name + (checkpoints > 0 ? ", with " + count_of(checkpoints, "checkpoint") : ""));
      if (!json) print_notices(reply);
    } catch (const Error& error) {
      if (names.size() == 1 || error.fault() == Fault::kInternal) throw;
      client::print_note(fmt::format("{}: {}", name, error.what()));
      ++refused;
    }
  }
  if (refused > 0) fail("{} of the {} could not be deleted.", refused, names.size());
}

}  // namespace giveway::cli
