#include "api/cleanup.h"
#include "api/openai/job_objects.h"
#include "api/openai/job_request.h"
#include "api/routes.h"
#include "api/wire.h"
#include "base/error.h"
#include "jobs/memory.h"

namespace giveway::api {
namespace {

/// A job that goes on from an adapter has that adapter's shape.
void take_shape(catalog::Base& base, const Fields& asked, jobs::Settings& settings) {
  const adapters::LoraConfig given = settings.lora;
  settings.lora = adapters::LoraConfig::of(jobs::shape_for(base, settings), base.config());
  const auto check = [&](const char* key, auto adapters::LoraConfig::* setting) {
    if (asked.has(key) && given.*setting != settings.lora.*setting)
      asked.reject(key, "differs from that of the adapter that the job goes on from. Leave it out");
  };
  check("rank", &adapters::LoraConfig::rank);
  check("alpha", &adapters::LoraConfig::alpha);
  check("targets", &adapters::LoraConfig::targets);
  check("top_layers", &adapters::LoraConfig::top_layers);
}

Json create(const Context& context, http::Exchange& exchange) {
  const Json json = body_of(exchange.request());
  const Fields body(json);
  jobs::Request request = read_job_request(body, context.job_context.pacing);
  const ModelRef model = context.names.resolve(body.string("model"));
  request.settings.from = model.adapter;
  if (model.adapter) take_shape(model.base, body.object("lora_config"), request.settings);
  if (body.boolean("dry_run").value_or(false)) {
    const SideTask side_task(context.side_tasks);
    return dry_run_object(context.queue.dry_run(std::move(request), side_task.while_wanted(exchange)));
  }
  return job_object(context.queue.create(std::move(request), body.has("metadata") ? read_metadata(body) : Json()));
}

jobs::Job pace(jobs::Queue& queue, const http::Request& request) {
  const Json json = body_of(request);
  const std::optional<sched::Pacing> pacing = read_pacing(Fields(json));
  if (!pacing) Fields(json).reject("max_slowdown_ppm", "or 'share_ppm' is required");
  return queue.pace(request.wildcard, *pacing);
}

jobs::Job resume(const Context& context, const std::string& id) {
  jobs::Job job = context.queue.resume(id);
  if (context.rule) context.rule->wake();  // It may be one of the rule's rounds.
  return job;
}

template <typename Item, typename ToObject>
std::vector<Json> objects_for(const std::vector<Item>& items, const ToObject& to_object) {
  std::vector<Json> objects;
  objects.reserve(items.size());
  for (const Item& item : items) objects.push_back(to_object(item));
  return objects;
}

Json list_events(const jobs::Queue& queue, const http::Request& request) {
  return paged_list(request, kUsualPage, [&](const store::Query& query) {
    return objects_for(queue.stored().events(queue.get(request.wildcard).id, query), event_object);
  });
}

Json list_checkpoints(const Context& context, const http::Request& request) {
  const auto to_object = [&](const jobs::Checkpoint& checkpoint) {
    return checkpoint_object(checkpoint, !context.base.adapters().stored().get(checkpoint.adapter));
  };
  return paged_list(request, kUsualPage, [&](const store::Query& query) {
    return objects_for(context.queue.stored().checkpoints(context.queue.get(request.wildcard).id, query), to_object);
  });
}

}  // namespace

void add_fine_tuning(http::Router& router, const Context& context) {
  using Request = const http::Request&;
  const std::string jobs = "/v1/fine_tuning/jobs";
  jobs::Queue& queue = context.queue;
  router.add("POST", jobs, [&context](const std::shared_ptr<http::Exchange>& exchange) {
    exchange->send({.body = to_text(create(context, *exchange))});
  });
  router.add("GET", jobs, json_route([&queue](Request request) {
               return paged_list(request, kUsualPage,
                                 [&](const store::Query& query) { return objects_for(queue.list(query), job_object); });
             }));

  const auto add_on_job = [&](const char* method, const std::string& path, auto act) {
    router.add(method, path, json_route([act](Request request) { return job_object(act(request)); }));
  };
  add_on_job("GET", jobs + "/*", [&queue](Request request) { return queue.get(request.wildcard); });
  add_on_job("POST", jobs + "/*", [&queue](Request request) { return pace(queue, request); });
  add_on_job("POST", jobs + "/*/cancel", [&queue](Request request) { return queue.cancel(request.wildcard); });
  add_on_job("POST", jobs + "/*/pause", [&queue](Request request) { return queue.pause(request.wildcard); });
  add_on_job("POST", jobs + "/*/resume", [&context](Request request) { return resume(context, request.wildcard); });

  router.add("DELETE", jobs + "/*",
             json_route([&context](Request request) { return delete_job(context, request.wildcard); }));
  router.add("GET", jobs + "/*/events", json_route([&queue](Request request) { return list_events(queue, request); }));
  router.add("GET", jobs + "/*/checkpoints",
             json_route([&context](Request request) { return list_checkpoints(context, request); }));
}

}  // namespace giveway::api
