#pragma once

#include "api/errands.h"
#include "api/lora_slots.h"
#include "api/names.h"
#include "jobs/queue.h"
#include "learn/rule.h"

namespace giveway::api {

/// What the routes work with.
struct Context {
  const jobs::Workshop& workshop;
  jobs::Queue& queue;
  const Names& names;
  LoraSlots& slots;
  learn::Recorder& recorder;
  learn::Rule* rule;  ///< Null without --learn.
  Errands& errands;
  std::string kernels;
  Instant started = now();
};

}  // namespace giveway::api
