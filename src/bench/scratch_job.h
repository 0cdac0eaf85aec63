#pragma once

#include <functional>
#include <string>

#include "base/clock.h"
#include "bench/statistics.h"
#include "client/interrupt.h"
#include "client/upload.h"

namespace giveway::bench {

/// Uploads chat rows of random words: enough that a ScratchJob outlasts any benchmark.
client::Upload upload_made_up_rows(const client::Server& server, Random& random);

/// A training job that is only there to be measured, and is cancelled afterwards. Each call fails once the job has
/// ended or the user has pressed Ctrl-C.
class ScratchJob {
 public:
  ScratchJob(const client::Server& server, const client::Upload& rows, int max_slowdown_ppm,
             const client::Interrupt& interrupt);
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
  const client::Interrupt& interrupt_;
  std::string id_;
};

}  // namespace giveway::bench
