#pragma once

#include <functional>
#include <string>

#include "base/clock.h"
#include "cli/bench/statistics.h"
#include "cli/interrupt.h"
#include "cli/upload.h"

namespace giveway::cli::bench {

/// Uploads chat rows of random words: enough that a ScratchJob outlasts any benchmark.
Upload upload_made_up_rows(const client::Server& server, Random& random);

/// A training job that is only there to be measured, and is cancelled afterwards. Each call fails once the job has
/// ended or the user has pressed Ctrl-C.
class ScratchJob {
 public:
  ScratchJob(const client::Server& server, const Upload& rows, int max_slowdown_ppm, const Interrupt& interrupt);
  ScratchJob(const ScratchJob&) = delete;
  ScratchJob& operator=(const ScratchJob&) = delete;
  ~ScratchJob();

  /// The job object as it is now.
  Json fetch() const;
  double tokens_done() const;
  void wait_until_training() const;
  /// Pauses or resumes it, and waits for that to hold.
  void set_running(bool running) const;

 private:
  void wait_until(const std::function<bool(const Json& job)>& holds) const;

  const client::Server& server_;
  const Interrupt& interrupt_;
  std::string id_;
};

}  // namespace giveway::cli::bench
