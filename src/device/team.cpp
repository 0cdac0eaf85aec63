#include "device/team.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "device/denormals.h"

namespace giveway::device {
namespace {

/// It spans the gap between two graphs, and the wait for another thread's last chunk.
constexpr Millis kLongestSpin{1};
constexpr int kSpinsPerLookAtClock = 64;

void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

Team::Team(int size) : threads_(size) {
  try {
    for (int thread = 1; thread < size; ++thread) helpers_.emplace_back(&Team::help, this, thread);
  } catch (const std::exception&) {
    close();
    throw;
  }
}

Team::~Team() { close(); }

void Team::close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_changed_.notify_all();
  threads_changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void Team::set_threads(int threads) {
  threads = std::clamp(threads, 1, size());
  if (threads == threads_) return;
  {
    const std::scoped_lock lock(mutex_);
    threads_ = threads;
  }
  threads_changed_.notify_all();
}

void Team::run(std::span<const int> parts, const Part& part) {
  if (parts.empty()) return;
  parts_ = parts;
  part_ = &part;
  step_ = 0;
  resting_ = false;
  running_ = true;
  work(open_step(), 0);
  while (running_) {
    wait_until([this] { return unclaimed_ > 0 || !running_; });
    if (running_) claim(0);
  }
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Team::help(int thread) {
  [[maybe_unused]] const FlushDenormals flush;
  while (!closing_) {
    if (thread < threads_) {
      wait_until([&] { return unclaimed_ > 0 || thread >= threads_ || closing_; });
      if (thread < threads_) claim(thread);
    } else {
      std::unique_lock lock(mutex_);
      threads_changed_.wait(lock, [&] { return thread < threads_ || closing_; });
    }
  }
}

int Team::open_step() {
  const int parts = parts_[step_];
  unfinished_.store(parts, std::memory_order_relaxed);
  if (parts > 1) {
    unclaimed_ = parts - 1;
    wake();
  }
  return parts - 1;
}

// Only a thread that holds a part looks at the steps. They cannot change until that part is done.
void Team::claim(int thread) {
  if (const int part = --unclaimed_; part >= 0) work(part, thread);
}

void Team::work(int part, int thread) {
  for (;; part = open_step()) {
    try {
      (*part_)(step_, part, thread);
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      error_ = std::current_exception();
    }
    if (--unfinished_ > 0) return;
    if (++step_ == parts_.size()) break;
  }
  running_ = false;
  if (thread != 0) wake();
}

// A thread that is woken spins again. The step that woke it is usually over by then, and the next is near.
template <typename Ready>
void Team::wait_until(const Ready& ready) {
  while (!ready()) {
    for (const Instant end = now() + kLongestSpin; !resting_ && now() < end;) {
      for (int spin = 0; spin < kSpinsPerLookAtClock; ++spin) {
        if (ready()) return;
        relax();
      }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!ready()) work_changed_.wait(lock);
    --sleepers_;
  }
}

void Team::wake() {
  if (sleepers_ == 0) return;
  {
    const std::scoped_lock lock(mutex_);  // A thread that has counted itself is in its wait once this is free.
  }
  work_changed_.notify_all();
}

}  // namespace giveway::device
