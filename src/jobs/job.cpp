#include "jobs/job.h"

#include <cmath>

#include "base/error.h"
#include "jobs/outcome.h"

namespace giveway::jobs {
namespace {

/// The status that each transition leads to, or nothing where it has no effect.
struct NextStatus {
  using Result = std::optional<Status>;

  const Job& job;

  static Result when(bool holds, Status next) { return holds ? Result(next) : std::nullopt; }

  Result operator()(const transition::TakeDevice&) const {
    return when(job.status == Status::kQueued, Status::kValidating);
  }
  Result operator()(const transition::BeginTraining&) const {
    return when(job.status == Status::kValidating, Status::kRunning);
  }
  Result operator()(const transition::LeaveDevice&) const {
    return when(job.status == Status::kValidating || job.status == Status::kRunning, Status::kQueued);
  }
  Result operator()(const transition::Succeed&) const { return when(!job.has_ended(), Status::kSucceeded); }
  Result operator()(const transition::Fail&) const { return when(!job.has_ended(), Status::kFailed); }

  Result operator()(const transition::Pause&) const {
    refuse_if_ended(job, "paused");
    return when(job.status != Status::kPaused, Status::kPaused);
  }

  Result operator()(const transition::Resume& resume) const {
    if (job.status != Status::kFailed) refuse_if_ended(job, "resumed");
    return when(job.status == Status::kPaused || job.status == Status::kFailed,
                resume.has_device ? Status::kRunning : Status::kQueued);
  }

  Result operator()(const transition::Cancel&) const {
    if (job.status == Status::kCancelled) return std::nullopt;
    refuse_if_ended(job, "cancelled");
    return Status::kCancelled;
  }
};

}  // namespace

bool apply(Job& job, const Transition& transition, std::int64_t now) {
  const std::optional<Status> next = std::visit(NextStatus{job}, transition);
  if (!next) return false;
  job.status = *next;
  job.pacing_figures.standing_aside = false;  // Only the figures of the moment can say that it does.
  job.error.reset();
  job.finished_at.reset();
  if (!job.has_ended()) return true;

  job.finished_at = now;
  job.progress.eta_s.reset();
  job.progress.likely_eta_s.reset();
  if (const auto* failure = std::get_if<transition::Fail>(&transition)) job.error = failure->error;
  if (const auto* success = std::get_if<transition::Succeed>(&transition)) {
    job.adapter = success->adapter;
    job.result_file = success->result_file;
    job.progress.eta_s = 0;
    job.progress.likely_eta_s = 0;
    job.progress.tokens_done = job.progress.tokens_total.value_or(0);
  }
  return true;
}

void refuse_if_ended(const Job& job, std::string_view verb) {
  if (job.has_ended()) refuse("The job cannot be {}: its status is {}.", verb, name_of(job.status));
}

void Job::add_live_figures(const sched::TrainingFigures& measured, double tokens, const Forecast& forecast) {
  pacing_figures = pacing_figures_of(measured);
  if (tokens <= 0 || !data) return;
  const auto total = static_cast<double>(progress.tokens_total.value_or(0));
  const double done = std::min(total, static_cast<double>(data->tokens_at_start) + tokens);
  const double rate = tokens / std::max(Seconds(measured.elapsed).count(), 1e-3);
  progress.tokens_done = std::llround(done);
  progress.tokens_per_s = rounded(rate);
  const double epochs_left = std::ceil(static_cast<double>(progress.epochs.value_or(0)) * (1 - done / total));
  const std::optional<Seconds> left = forecast.time_left(measured.elapsed, tokens, total - done, epochs_left);
  progress.eta_s = left ? rounded(left->count()) : std::nullopt;
  const double likely_share = likely_share_left(settings, progress.step, progress.steps.value_or(0));
  progress.likely_eta_s = left ? rounded(left->count() * likely_share) : std::nullopt;
}

}  // namespace giveway::jobs
