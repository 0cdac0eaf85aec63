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

/// The calling thread and some helpers, which run a list of steps. A step has parts, and the next step opens when all
/// are done. Each thread claims the part with its own number, whose memory its cache is likely to hold, and then any
/// that nobody has claimed. So nothing waits for a thread that is asleep or has no core, unless it holds a part. A
/// thread with nothing to do spins briefly, and then sleeps.
class Team {
 public:
  /// `thread` is 0 for the caller, and below the team's size.
  using Part = std::function<void(std::size_t step, int part, int thread)>;

  explicit Team(int size);
  ~Team();

  int size() const { return static_cast<int>(claims_.size()); }
  /// How many threads take part, from 1 to the size. The others sleep.
  int threads() const { return threads_; }
  void set_threads(int threads);
  /// `parts` has the number of each step's parts, from 1 to the size. If a part throws, the rest still run.
  void run(std::span<const int> parts, const Part& part);
  /// The helpers stop spinning until the next run.
  void rest() { resting_ = true; }

 private:
  /// The step that is open.
  struct Ticket {
    std::uint64_t number : 48;  ///< It grows from step to step, and from run to run.
    std::uint64_t parts : 16;   ///< 0 between runs.

    bool operator==(const Ticket&) const = default;
  };
  struct alignas(64) Claim {
    std::atomic<std::uint64_t> ticket = 0;  ///< The number of the last step in which this part was claimed.
  };

  void close();
  void help(int thread);
  void open(std::uint64_t number);
  /// Works on a step, and returns when it is over. `stealing` is whether the thread last had to take another's part.
  void join(Ticket ticket, int thread, bool& stealing);
  /// Returns false if the part is taken. The thread that ends a step opens the next.
  bool try_part(Ticket ticket, int part, int thread);
  /// Both wait for the step to be over. This one gives up soon.
  bool spin_past(Ticket ticket) const;
  void wait_past(Ticket ticket);

  // What threads write at every step has cache lines of its own: moving one between cores is most of a step's cost.
  alignas(64) std::atomic<Ticket> open_ = Ticket{0, 0};
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::vector<Claim> claims_;

  std::span<const int> parts_;
  const Part* part_ = nullptr;
  std::uint64_t first_ticket_ = 0;  ///< Of this run.
  std::atomic<int> threads_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> resting_ = true;
  std::atomic<bool> closing_ = false;

  std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable threads_changed_;
  std::exception_ptr error_;
  std::vector<std::thread> helpers_;
};

}  // namespace giveway::device
