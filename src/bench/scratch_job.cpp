#include "bench/scratch_job.h"

#include <thread>

#include "base/scratch_folder.h"
#include "bench/words.h"
#include "client/jobs.h"
#include "client/output.h"
#include "client/reply.h"
#include "client/request.h"

namespace giveway::bench {
namespace {

using client::has_ended;
using client::Interrupt;
using client::job_path;
using client::kJobsPath;
using client::message;
using client::shown;
using client::text_at;
using client::Upload;

/// The most that OpenAI's API allows.
constexpr int kEpochs = 50;
constexpr int kMadeUpRows = 1000;
constexpr int kWordsPerMessage = 48;
constexpr Millis kPollInterval{20};
constexpr Seconds kLongestWait{120};

}  // namespace

Upload upload_made_up_rows(const client::Server& server, Random& random) {
  std::string rows;
  for (int i = 0; i < kMadeUpRows; ++i) {
    const Json messages = Json::array({message("user", random_words(kWordsPerMessage, random)),
                                       message("assistant", random_words(kWordsPerMessage, random))});
    rows += to_text({{"messages", messages}}) + '\n';
  }
  const ScratchFolder folder(std::filesystem::temp_directory_path());
  const Path file = folder / "giveway-bench.jsonl";
  File::create(file).append(rows);
  return {server, file};
}

ScratchJob::ScratchJob(const client::Server& server, const Upload& rows, int max_slowdown_ppm,
                       const Interrupt& interrupt)
    : server_(server), interrupt_(interrupt) {
  const Json request = {{"training_file", rows.id()},
                        {"hyperparameters", {{"n_epochs", kEpochs}}},
                        {"max_slowdown_ppm", max_slowdown_ppm}};
  id_ = text_at(server.post(kJobsPath, request), "id");
}

ScratchJob::~ScratchJob() {
  try {
    if (!has_ended(server_.get(job_path(id_)))) server_.post(job_path(id_, "/cancel"));
  } catch (const std::exception&) {
    std::fputs("warning: The benchmark's job may still run. See `giveway jobs`.\n", stderr);
  }
}

Json ScratchJob::fetch() const {
  if (interrupt_.raised()) fail("Interrupted.");
  Json job = server_.get(job_path(id_));
  if (text_at(job, "status") == "succeeded") refuse("The job ended before the benchmark did. Give a larger --file.");
  if (text_at(job, "status") == "cancelled") fail("The benchmark's job was cancelled.");
  if (text_at(job, "status") == "failed") fail("The benchmark's job failed: {}", shown(job, "error.message"));
  return job;
}

double ScratchJob::tokens_done() const { return client::number_at(fetch(), "giveway.tokens_done").value_or(0); }

void ScratchJob::wait_until_training() const {
  wait_until([](const Json& job) { return client::number_at(job, "giveway.tokens_done") > 0; });
}

void ScratchJob::set_running(bool running) const {
  const auto holds = [running](const Json& job) { return text_at(job, "status") == (running ? "running" : "paused"); };
  if (holds(fetch())) return;
  server_.post(job_path(id_, running ? "/resume" : "/pause"));
  wait_until(holds);
}

void ScratchJob::wait_until(const std::function<bool(const Json&)>& holds) const {
  const Instant deadline = now() + kLongestWait;
  for (Json job = fetch(); !holds(job); job = fetch()) {
    if (now() > deadline) {
      fail("The benchmark's job is still {}. See in `giveway jobs` whether another is ahead.", shown(job, "status"));
    }
    std::this_thread::sleep_for(kPollInterval);
  }
}

}  // namespace giveway::bench
