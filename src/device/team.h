#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace giveway::device {

/// The calling thread and some helpers, which run a list of steps. A step has parts, any thread may claim any part,
/// and the next step opens when all parts are done. So nothing waits for a thread that is asleep or has no core, unless
/// that thread holds a part. A thread with nothing to do spins briefly, and then sleeps.
class Team {
 public:
  /// `thread` is 0 for the caller, and below the team's size.
  using Part = std::function<void(std::size_t step, int part, int thread)>;

  explicit Team(int size);
  ~Team();

  int size() const { return static_cast<int>(helpers_.size()) + 1; }
  /// How many threads take part, from 1 to the size. The others sleep.
  int threads() const { return threads_; }
  void set_threads(int threads);
  /// `parts` has the number of each step's parts, which is at least 1. If a part throws, the rest still run.
  void run(std::span<const int> parts, const Part& part);
  /// The helpers stop spinning until the next run.
  void rest() { resting_ = true; }

 private:
  void close();
  void help(int thread);
  /// Returns the part that the opening thread keeps.
  int open_step();
  void claim(int thread);
  /// Runs a part. The thread that ends a step opens the next.
  void work(int part, int thread);
  template <typename Ready>
  void wait_until(const Ready& ready);
  void wake();

  // Every thread writes these at every step, so they have a cache line to themselves.
  alignas(64) std::atomic<int> unclaimed_ = 0;  ///< It goes below 0 when threads race for the last part.
  std::atomic<int> unfinished_ = 0;
  std::size_t step_ = 0;

  alignas(64) std::span<const int> parts_;
  const Part* part_ = nullptr;
  std::atomic<int> threads_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> running_ = false;
  std::atomic<bool> resting_ = true;
  std::atomic<bool> closing_ = false;

  std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable threads_changed_;
  std::exception_ptr error_;
  std::vector<std::thread> helpers_;
};

}  // namespace giveway::device
