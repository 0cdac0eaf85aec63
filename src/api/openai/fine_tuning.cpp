#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"

namespace giveway::api {
namespace {

/// A job that goes on from an adapter has that adapter's shape.
void take_shape(const Context& context, const Fields& asked, jobs::Settings& settings) {
  const jobs::Settings given = settings;
  settings.take_shape(context.workshop.shape_for(settings), context.workshop.model.config);
  const auto check = [&](const char* key, auto jobs::Settings::* setting) {
    if (asked.has(key) && given.*setting != settings.*setting)
      asked.reject(key, "differs from that of the adapter that the job goes on from. Leave it out");
  };
  check("rank", &jobs::Settings::rank);
  check("alpha", &jobs::Settings::alpha);
  check("targets", &jobs::Settings::targets);
  check("top_layers", &jobs::Settings::top_layers);
}

Json create(const Context& context, http::Exchange& exchange) {
  const Json json = body_of(exchange.request());
  const Fields body(json);
  jobs::Settings settings = jobs::read_settings(body, context.workshop.pacing);
  settings.from = context.names.adapter_for(body.string("model"));
  if (settings.from) take_shape(context, body.object("lora_config"), settings);
  if (body.boolean("dry_run").value_or(false)) {
    const Errand errand(context.errands);
    return context.queue.dry_run(settings, errand.while_wanted(exchange));
  }
  return without_internals(context.queue.create(settings, body.has("metadata") ? read_metadata(body) : Json()));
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
  router.add("POST", jobs, [&context](const std::shared_ptr<http::Exchange>& exchange) {
    exchange->send({.body = to_text(create(context, *exchange))});
  });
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
