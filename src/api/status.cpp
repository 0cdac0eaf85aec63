#include <cmath>

#include <numeric>

#include "api/model_management.h"
#include "api/openai/job_objects.h"
#include "api/routes.h"
#include "api/tinker/requests.h"
#include "api/wire.h"

namespace giveway::api {
namespace {

double to_tenths(Millis time) { return std::round(time.count() * 10) / 10; }

Json turn_object(const std::string& model, const engine::TurnStatus& status, Instant moment) {
  constexpr std::array kStates = {"queued", "reading", "decoding", "paused"};
  constexpr std::array kTierNames = {"default", "flex", "batch"};
  const sched::Turn& turn = status.turn;
  return {{"id", turn.id},
          {"model", model},
          {"tier", kTierNames[static_cast<std::size_t>(turn.tier)]},
          {"state", kStates[static_cast<std::size_t>(turn.state)]},
          {"priority", turn.priority},
          {"prompt_tokens", status.prompt_tokens},
          {"read_tokens", status.read_tokens},
          {"generated_tokens", status.generated_tokens},
          {"gave_way", turn.receipt.gave_way},
          {"age_ms", to_tenths(moment - turn.arrival)}};
}

Json current_job_object(const std::optional<jobs::Job>& job) {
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

/// Adds the turns and the totals of every base.
void add_turns_and_totals(const Context& context, const sched::SliceFigures& slices, Json& object) {
  Json turns = Json::array();
  engine::Totals sums;
  for (const loading::Listed& each : context.offers.list()) {
    const catalog::Base* base = each.model ? catalog::as_base(*each.model) : nullptr;
    if (!base) continue;
    const engine::Status status = context.engine.status(*base);
    for (const engine::TurnStatus& turn : status.turns) turns.push_back(turn_object(base->name(), turn, now()));
    for (const auto total :
         {&engine::Totals::turns, &engine::Totals::prompt_tokens, &engine::Totals::cached_tokens,
          &engine::Totals::generated_tokens, &engine::Totals::paused_for_pages, &engine::Totals::restored_tokens,
          &engine::Totals::encoded_tiles, &engine::Totals::drafted_tokens, &engine::Totals::accepted_tokens})
      sums.*total += status.totals.*total;
  }
  object["turns"] = std::move(turns);
  object["totals"] = {{"turns", sums.turns},
                      {"prompt_tokens", sums.prompt_tokens},
                      {"cached_tokens", sums.cached_tokens},
                      {"generated_tokens", sums.generated_tokens},
                      {"restored_tokens", sums.restored_tokens},
                      {"encoded_tiles", sums.encoded_tiles},
                      {"drafted_tokens", sums.drafted_tokens},
                      {"accepted_tokens", sums.accepted_tokens},
                      {"gave_way", slices.gave_way},
                      {"paused_for_pages", sums.paused_for_pages}};
}

Json pool_object(int size, const infer::PageTable::Counts& pages, std::size_t page_bytes) {
  return {{"pages", size},
          {"free", size - pages.cached - pages.held},
          {"cached", pages.cached},
          {"held", pages.held},
          {"page_bytes", page_bytes}};
}

Json cache_object(const catalog::Base& base, const engine::Status& status) {
  const catalog::Limits& limits = base.limits();
  const catalog::PageBytes bytes = catalog::page_bytes(base.plan(), limits);
  Json cache = pool_object(limits.pages, status.pages, bytes.global);
  cache["page_tokens"] = kernels::kPageCells;
  cache["sliding"] = nullptr;
  if (limits.sliding_pages > 0) {
    cache["sliding"] = pool_object(limits.sliding_pages, status.sliding_pages, bytes.sliding);
    cache["sliding"]["reserved"] = status.reserved_sliding_pages;
  }
  return cache;
}

/// Without a base, those that describe one are null.
Json first_base_fields(const Context& context, const BaseContext* first) {
  if (!first) {
    return {{"model", nullptr}, {"devices", Json::array()}, {"ctx_size", nullptr}, {"parallel", nullptr},
            {"cache", nullptr}, {"record", false},          {"learn", nullptr},    {"drafts", Json::array()}};
  }
  const catalog::Limits& limits = first->base.limits();
  Json devices = Json::array();
  for (const auto& [device, layers] : first->base.plan().layers_by_device())
    devices.push_back({{"name", device->name}, {"layers", layers}});
  return {{"model", first->base.name()},
          {"devices", devices},
          {"ctx_size", limits.context},
          {"parallel", limits.parallel},
          {"cache", cache_object(first->base, context.engine.status(first->base))},
          {"drafts", first->base.draft_sources()},
          {"record", first->recorder.keeps_all()},
          {"learn", first->rule ? learning_object(*first->rule) : Json()}};
}

Json status_object(const Context& context) {
  const engine::Options& options = context.engine.options();
  const engine::EngineStatus status = context.engine.status();
  const loading::Models::Memory memory = context.models.memory();
  const std::optional<batches::Batch> batch = context.batches.current();
  Json object = first_base_fields(context, context.names.first_base());
  object.update({{"version", GIVEWAY_VERSION},
                 {"kernels", context.kernels},
                 {"threads", options.threads},
                 {"machine",
                  {{"serving_threads", status.machine.serving_threads},
                   {"background_threads", status.machine.background_threads},
                   {"cores_wanted_by_others", std::round(status.machine.wanted_by_others * 10) / 10},
                   {"standing_aside", status.machine.stands_aside},
                   {"dedicated", options.dedicated}}},
                 {"uptime_s", std::round(Seconds(now() - context.started).count())},
                 {"queue_limit", engine::kQueueLimit},
                 {"max_slowdown_ppm", context.engine.pacing().ppm},
                 {"slices",
                  {{"slice_ms", options.slice.count()},
                   {"count", status.slices.count},
                   {"overruns", status.slices.overruns},
                   {"longest_ms", to_tenths(status.slices.longest)}}},
                 {"time_ms",
                  {{"read", to_tenths(status.slices.read)},
                   {"decode", to_tenths(status.slices.decode)},
                   {"train", to_tenths(status.slices.train)},
                   {"flex", to_tenths(status.slices.flex)}}},
                 {"disk", disk_object(context.uploads.disk_use())},
                 {"job", current_job_object(context.bases.current_job())},
                 {"batch", batch ? batches::document_of(*batch) : Json()},
                 {"tinker", tinker_status(context)},
                 {"computations", std::reduce(status.computations.begin(), status.computations.end())},
                 {"memory", {{"budget_bytes", memory.budget}, {"held_bytes", memory.held}}},
                 {"models", model_states(context)}});
  add_turns_and_totals(context, status.slices, object);
  return object;
}

}  // namespace

void add_status(http::Router& router, const Context& context) {
  router.add("GET", "/v1/status", json_route([&context](const http::Request&) { return status_object(context); }));
  // sglang-router asks for both. With a model's path in them, it would fetch a tokenizer that it has no use for.
  for (const char* path : {"/server_info", "/model_info"}) {
    router.add("GET", path, json_route([&context](const http::Request&) -> Json {
                 return {{"served_model_name", context.names.resolve(std::nullopt).name()},
                         {"version", GIVEWAY_VERSION},
                         {"is_generation", true}};
               }));
  }
}

}  // namespace giveway::api
