#include <set>

#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"

namespace giveway::api {
namespace {

constexpr int kUsualPage = 20;

/// A job that goes on from an adapter has that adapter's shape.
void take_shape(const Context& context, const Fields& asked, const std::string& adapter, jobs::Settings& settings) {
  const model::AdapterShape shape = context.workshop.adapters.load(adapter)->shape();
  std::set<formats::Target> named;
  for (const auto& place : shape.places) named.insert(place.second);
  const auto take = [&](const char* key, auto& setting, const auto& value) {
    if (asked.has(key) && setting != value)
      asked.reject(key, "differs from that of the adapter that the job goes on from. Leave it out");
    setting = value;
  };
  take("rank", settings.rank, shape.rank);
  take("alpha", settings.alpha, static_cast<double>(shape.alpha));
  take("targets", settings.targets, std::vector(named.begin(), named.end()));
  take("top_layers", settings.top_layers, context.workshop.model.config.layers - shape.first_layer());
}

Json create(const Context& context, const Json& json) {
  const Fields body(json);
  if (body.has("promote_to"))
    body.reject("promote_to", "is not supported. Give a 'suffix', which names the newest adapter that has it");
  jobs::Settings settings = jobs::read_settings(body, context.workshop.pacing);
  settings.from = context.names.adapter_for(body.string("model"));
  if (settings.from) take_shape(context, body.object("lora_config"), *settings.from, settings);
  if (body.boolean("dry_run").value_or(false)) return context.queue.dry_run(settings);
  return without_internals(context.queue.create(settings, body.object("metadata").json()));
}

Json pace(jobs::Queue& queue, const http::Request& request) {
  const Json json = body_of(request);
  const std::optional<sched::Pacing> pacing = jobs::read_pacing(Fields(json));
  if (!pacing) Fields(json).reject("max_slowdown_ppm", "or 'share_ppm' is required");
  return without_internals(queue.pace(request.wildcard, *pacing));
}

}  // namespace

void add_fine_tuning(http::Router& router, const Context& context) {
  const std::string jobs = "/v1/fine_tuning/jobs";
  jobs::Queue& queue = context.queue;
  router.add("POST", jobs,
             json_route([&context](const http::Request& request) { return create(context, body_of(request)); }));
  router.add("GET", jobs, json_route([&queue](const http::Request& request) {
               return paged_list(request, kUsualPage, [&](const store::Query& query) { return queue.list(query); });
             }));
  router.add("GET", jobs + "/*", json_route([&queue](const http::Request& request) {
               return without_internals(queue.get(request.wildcard));
             }));
  router.add("POST", jobs + "/*", json_route([&queue](const http::Request& request) { return pace(queue, request); }));

  const auto add_verb = [&](const char* path, Json (jobs::Queue::*verb)(const std::string&)) {
    router.add("POST", jobs + path, json_route([&queue, verb](const http::Request& request) {
                 return without_internals((queue.*verb)(request.wildcard));
               }));
  };
  add_verb("/*/cancel", &jobs::Queue::cancel);
  add_verb("/*/pause", &jobs::Queue::pause);
  add_verb("/*/resume", &jobs::Queue::resume);

  const auto add_list = [&](const char* path, store::Table table) {
    router.add("GET", jobs + path, json_route([&context, table](const http::Request& request) {
                 return paged_list(request, kUsualPage, [&](store::Query query) {
                   query.owner = context.queue.get(request.wildcard).at("id");
                   return context.workshop.store.database().list(table, query);
                 });
               }));
  };
  add_list("/*/events", store::Table::kEvents);
  add_list("/*/checkpoints", store::Table::kCheckpoints);
}

}  // namespace giveway::api
