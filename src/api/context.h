#pragma once

#include "api/lora_slots.h"
#include "api/names.h"
#include "api/responses/recent.h"
#include "api/side_tasks.h"
#include "jobs/queue.h"
#include "learn/rule.h"

namespace giveway::api {

/// What the routes work with.
struct Context {
  catalog::Base& base;  ///< For the routes that name no model. The others ask `names`.
  engine::Engine& engine;
  const jobs::JobContext& job_context;
  jobs::Queue& queue;
  const Names& names;
  LoraSlots& slots;
  learn::Recorder& recorder;
  learn::Rule* rule;  ///< Null without --learn.
  RecentResponses& recent;
  SideTasks& side_tasks;
  std::string kernels;
  /// A model's place in the hub's cache, by its id.
  std::function<std::optional<Path>(const std::string& id)> cached_model;
  Instant started = now();
};

}  // namespace giveway::api
