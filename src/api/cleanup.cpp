#include "api/cleanup.h"

#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"
#include "jobs/cleanup.h"

namespace giveway::api {
namespace {

std::vector<std::string> names_of(const std::vector<adapters::Record>& records) {
  std::vector<std::string> names;
  names.reserve(records.size());
  for (const adapters::Record& record : records) names.push_back(record.name);
  return names;
}

std::uint64_t weight_bytes(const std::vector<adapters::Record>& records) {
  std::uint64_t bytes = 0;
  for (const adapters::Record& record : records) bytes += record.bytes;
  return bytes;
}

/// `deleted_checkpoints`, `remaining_checkpoints` and `notices`.
Json checkpoint_fields(const adapters::BulkDeletion& result) {
  Json remaining = Json::array();
  Json notices = Json::array();
  for (const adapters::BulkDeletion::Kept& kept : result.kept) {
    remaining.push_back(kept.record.name);
    notices.push_back(fmt::format("The checkpoint {} stays, since {}.", kept.record.name, kept.reason));
  }
  return {
      {"deleted_checkpoints", names_of(result.deleted)}, {"remaining_checkpoints", remaining}, {"notices", notices}};
}

Json cleanup_fields(const jobs::Cleanup& cleanup) {
  Json fields = checkpoint_fields(cleanup.checkpoints);
  std::uint64_t bytes = weight_bytes(cleanup.checkpoints.deleted);
  Json files = Json::array();
  for (const jobs::RemovedFile& file : cleanup.files) {
    files.push_back({{"id", file.id}, {"filename", file.filename}});
    bytes += file.bytes;
  }
  fields.update({{"deleted_files", files}, {"freed_bytes", bytes}});
  return fields;
}

bool wants_checkpoints(const http::Request& request) {
  const std::string value = request.parameter("checkpoints").value_or("false");
  if (value != "true" && value != "false")
    throw Error(Fault::kInvalid, "'checkpoints' must be true or false.", "checkpoints");
  return value == "true";
}

Json prune(const Context& context, const Fields& body) {
  const jobs::PruneOptions options{.uploads = body.boolean("uploads").value_or(false),
                                   .dry_run = body.boolean("dry_run").value_or(false)};
  Json reply = {{"object", "prune"}, {"dry_run", options.dry_run}};
  reply.update(cleanup_fields(jobs::prune(context.base, context.queue, options)));
  return reply;
}

}  // namespace

Json delete_adapter(const Context& context, const http::Request& request, const char* object) {
  const std::string& name = request.wildcard;
  if (context.rule && context.rule->options().name == name) refuse("The server runs with --learn {}.", name);
  const adapters::Deletion deletion = context.base.adapters().remove(name, wants_checkpoints(request));
  Json reply = deleted(deletion.name, object);
  reply.update(checkpoint_fields(deletion.checkpoints));
  if (const std::vector<adapters::Record>& remaining = deletion.remaining_checkpoints; !remaining.empty()) {
    reply["remaining_checkpoints"] = names_of(remaining);
    reply["notices"].push_back(fmt::format(
        "Its checkpoints remain: {}, of {:.1f} MiB in all. They still answer, with what it learned. To delete them: "
        "giveway adapters delete {} --with-checkpoints",
        remaining.size(), static_cast<double>(weight_bytes(remaining)) / (1 << 20), deletion.name));
  }
  if (const std::optional<adapters::Record>& older = deletion.fallback)
    reply["notices"].push_back(fmt::format("The name '{}' now answers for an older adapter, {}.",
                                           older->origin.suffix.value_or(""), older->name));
  return reply;
}

Json delete_job(const Context& context, const std::string& id) {
  learn::count_round(context.base.store().database(), context.queue.get(id));  // The rule may not have seen it end.
  const jobs::DeletedJob result = jobs::delete_job(context.base, context.queue, id);
  if (context.rule) context.rule->wake();
  Json reply = deleted(id, "fine_tuning.job");
  reply.update(cleanup_fields(result.cleanup));
  const jobs::Job& job = result.job;
  if (job.adapter && context.base.adapters().stored().get(*job.adapter))
    reply["notices"].push_back(
        fmt::format("Its adapter remains. To delete it: giveway adapters delete {}", *job.adapter));
  for (const std::string& file : job.settings.files()) {
    if (context.base.store().has_file(file))
      reply["notices"].push_back(fmt::format("Its upload remains. To delete it: giveway files delete {}", file));
  }
  return reply;
}

void add_cleanup(http::Router& router, const Context& context) {
  router.add("POST", "/v1/prune", json_route([&context](const http::Request& request) {
               const Json json = body_of(request);
               return prune(context, Fields(json));
             }));
}

}  // namespace giveway::api
