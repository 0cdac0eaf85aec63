#include <cmath>

#include "api/openai/job_objects.h"
#include "api/routes.h"
#include "api/wire.h"

namespace giveway::api {
namespace {

double rounded(Millis time) { return std::round(time.count() * 10) / 10; }

Json turn_object(const engine::TurnStatus& status, Instant moment) {
  constexpr std::array kStates = {"queued", "reading", "decoding", "paused"};
  const sched::Turn& turn = status.turn;
  return {{"id", turn.id},
          {"state", kStates[static_cast<std::size_t>(turn.state)]},
          {"priority", turn.priority},
          {"prompt_tokens", status.prompt_tokens},
          {"read_tokens", status.read_tokens},
          {"generated_tokens", status.generated_tokens},
          {"gave_way", turn.receipt.gave_way},
          {"age_ms", rounded(moment - turn.arrival)}};
}

Json current_job_object(const jobs::Queue& queue) {
  const std::optional<jobs::Job> job = queue.current();
  if (!job) return nullptr;
  Json object = {{"id", job->id}, {"status", jobs::name_of(job->status)}};
  object.update(job_figures_object(*job));
  return object;
}

Json learning_object(const learn::Rule& rule) {
  const learn::Rule::Status status = rule.status();
  Json object = {
      {"name", rule.options().name}, {"after", rule.options().after}, {"new_corrections", status.new_corrections}};
  if (status.problem) object["problem"] = *status.problem;
  return object;
}

Json disk_object(const catalog::DiskUse& use) {
  Json object = {{"total_bytes", use.total()}};
  for (const auto& [kind, bytes] : use.by_kind()) object[fmt::format("{}_bytes", kind)] = bytes;
  return object;
}

Json status_object(const Context& context) {
  const engine::Options& options = context.engine.options();
  const engine::Status status = context.engine.status(context.base);
  const catalog::Limits& limits = context.base.limits();
  const engine::Totals& totals = status.totals;
  Json turns = Json::array();
  for (const engine::TurnStatus& turn : status.turns) turns.push_back(turn_object(turn, now()));
  Json devices = Json::array();
  for (const auto& [device, layers] : context.base.model().layers_by_device())
    devices.push_back({{"name", device->name}, {"layers", layers}});
  return {{"model", context.base.name()},
          {"version", GIVEWAY_VERSION},
          {"kernels", context.kernels},
          {"devices", devices},
          {"threads", options.threads},
          {"machine",
           {{"serving_threads", status.machine.serving_threads},
            {"background_threads", status.machine.background_threads},
            {"cores_wanted_by_others", std::round(status.machine.wanted_by_others * 10) / 10},
            {"standing_aside", status.machine.stands_aside},
            {"dedicated", options.dedicated}}},
          {"uptime_s", std::round(Seconds(now() - context.started).count())},
          {"ctx_size", limits.context},
          {"parallel", limits.parallel},
          {"queue_limit", engine::kQueueLimit},
          {"max_slowdown_ppm", context.job_context.pacing.ppm},
          {"turns", turns},
          {"cache",
           {{"pages", limits.pages},
            {"free", status.pages.free},
            {"cached", status.pages.cached},
            {"held", status.pages.held},
            {"page_tokens", kernels::kPageCells}}},
          {"slices",
           {{"slice_ms", options.slice.count()},
            {"count", status.slices.count},
            {"overruns", status.slices.overruns},
            {"longest_ms", rounded(status.slices.longest)}}},
          {"time_ms",
           {{"read", rounded(status.slices.read)},
            {"decode", rounded(status.slices.decode)},
            {"train", rounded(status.slices.train)}}},
          {"totals",
           {{"turns", totals.turns},
            {"prompt_tokens", totals.prompt_tokens},
            {"cached_tokens", totals.cached_tokens},
            {"generated_tokens", totals.generated_tokens},
            {"gave_way", status.slices.gave_way},
            {"paused_for_pages", totals.paused_for_pages}}},
          {"disk", disk_object(context.base.disk_use())},
          {"job", current_job_object(context.queue)},
          {"record", context.recorder.keeps_all()},
          {"learn", context.rule ? learning_object(*context.rule) : Json()}};
}

}  // namespace

void add_status(http::Router& router, const Context& context) {
  router.add("GET", "/v1/status", json_route([&context](const http::Request&) { return status_object(context); }));
  // sglang-router asks for both. With a model's path in them, it would fetch a tokenizer that it has no use for.
  for (const char* path : {"/server_info", "/model_info"}) {
    router.add("GET", path, json_route([&context](const http::Request&) -> Json {
                 return {
                     {"served_model_name", context.base.name()}, {"version", GIVEWAY_VERSION}, {"is_generation", true}};
               }));
  }
}

}  // namespace giveway::api
