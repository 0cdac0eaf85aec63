#pragma once

#include "jobs/history.h"
#include "jobs/job.h"

namespace giveway::jobs {

// Jobs, events and checkpoints as the database's format 2 holds them. The readers check no limits: what a release
// stored must open whatever a request may ask for today.

Json document_of(const Job& job);
Json document_of(const Event& event);
Json document_of(const Checkpoint& checkpoint);

Job job_in(const Json& document);
Event event_in(const Json& document);
Checkpoint checkpoint_in(const Json& document);

}  // namespace giveway::jobs
