#include <gtest/gtest.h>

#include <map>

#include "base/error.h"
#include "jobs/documents.h"

namespace giveway::jobs {
namespace {

using enum Status;

/// The status that it leads to, "same" if it has no effect, or "refused".
std::string outcome_of(Status from, const Transition& transition) {
  Job job;
  job.status = from;
  try {
    return apply(job, transition, 7) ? name_of(job.status) : "same";
  } catch (const Error&) {
    return "refused";
  }
}

TEST(Job, EveryTransitionFromEveryStatus) {
  using Row = std::array<std::string, 7>;  // From queued, validating, running, paused, succeeded, failed, cancelled.
  const std::vector<std::pair<Transition, Row>> table = {
      {transition::TakeDevice(), {"validating_files", "same", "same", "same", "same", "same", "same"}},
      {transition::BeginTraining(), {"same", "running", "same", "same", "same", "same", "same"}},
      {transition::LeaveDevice(), {"same", "queued", "queued", "same", "same", "same", "same"}},
      {transition::Succeed(), {"succeeded", "succeeded", "succeeded", "succeeded", "same", "same", "same"}},
      {transition::Fail(), {"failed", "failed", "failed", "failed", "same", "same", "same"}},
      {transition::Pause(), {"paused", "paused", "paused", "same", "refused", "refused", "refused"}},
      {transition::Resume{false}, {"same", "same", "same", "queued", "refused", "queued", "refused"}},
      {transition::Resume{true}, {"same", "same", "same", "running", "refused", "running", "refused"}},
      {transition::Cancel(), {"cancelled", "cancelled", "cancelled", "cancelled", "refused", "refused", "same"}}};
  for (const auto& [transition, row] : table) {
    for (std::size_t from = 0; from < row.size(); ++from)
      EXPECT_EQ(outcome_of(static_cast<Status>(from), transition), row[from])
          << transition.index() << " from " << kStatusNames[from];
  }
}

TEST(Job, ResumingAFailedOneClearsItsEnd) {
  Job job;
  apply(job, transition::Fail{{true, "bad row"}}, 7);
  EXPECT_EQ(job.finished_at, 7);
  EXPECT_EQ(job.error.value_or(JobError()).message, "bad row");
  apply(job, transition::Resume{false}, 8);
  EXPECT_FALSE(job.finished_at || job.error);
}

TEST(Job, AStoredOneOpensThoughNoRequestCouldAskForIt) {
  Job job;
  job.settings.epochs = 5000;
  job.settings.lora.rank = 4096;
  job.settings.objective = train::Dpo{1000};
  job.settings.pacing = {sched::Pacing::Kind::kShare, sched::kMillion};
  job.verdict = eval::Verdict{.to = "mine", .held_out = eval::Losses{4, 1.5, std::nan("")}};
  const std::string stored = to_text(document_of(job));
  const Job read = job_in(Json::parse(stored));
  EXPECT_EQ(read.settings.epochs, 5000);
  EXPECT_EQ(read.settings.lora.rank, 4096);
  EXPECT_EQ(read.settings.pacing, job.settings.pacing);
  EXPECT_EQ(to_text(document_of(read)), stored);
}

}  // namespace

}  // namespace giveway::jobs
