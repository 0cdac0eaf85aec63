#pragma once

#include "api/lora_slots.h"
#include "api/names.h"
#include "jobs/queue.h"

namespace giveway::api {

/// What the routes work with.
struct Context {
  const jobs::Workshop& workshop;
  jobs::Queue& queue;
  const Names& names;
  LoraSlots& slots;
  std::string kernels;
  Instant started = now();
};

}  // namespace giveway::api
