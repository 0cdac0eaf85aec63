#include "device/team.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "device/denormals.h"

namespace giveway::device {
namespace {

/// It spans the gap between two graphs, and the wait for another thread's last chunk.
constexpr Millis kLongestSpin{1};
/// Some microseconds: longer than a thread that has a core needs to claim its own part.
constexpr int kShortSpin = 512;

void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

Team::Team(int size) : claims_(size), threads_(size) {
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
  first_ticket_ = open_.load().number + 1;
  resting_ = false;
  open(first_ticket_);
  bool stealing = false;
  for (Ticket ticket = open_; ticket.parts > 0; ticket = open_) join(ticket, 0, stealing);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Team::help(int thread) {
  [[maybe_unused]] const FlushDenormals flush;
  for (bool stealing = false; !closing_;) {
    if (const Ticket ticket = open_; thread < threads_) {
      join(ticket, thread, stealing);
    } else {
      std::unique_lock lock(mutex_);
      threads_changed_.wait(lock, [&] { return thread < threads_ || closing_; });
    }
  }
}

void Team::open(std::uint64_t number) {
  const std::size_t step = number - first_ticket_;
  const int parts = step < parts_.size() ? parts_[step] : 0;
  unfinished_.store(parts, std::memory_order_relaxed);
  open_ = Ticket{number, static_cast<std::uint64_t>(parts)};
  if (sleepers_ == 0) return;
  {
    const std::scoped_lock lock(mutex_);  // A thread that has counted itself is in its wait once this is free.
  }
  work_changed_.notify_all();
}

// Looking at another thread's claim takes its cache line away, so a thread first gives the others a moment.
void Team::join(Ticket ticket, int thread, bool& stealing) {
  const auto parts = static_cast<int>(ticket.parts);
  if (thread < parts) try_part(ticket, thread, thread);
  if (stealing ? open_.load() != ticket : spin_past(ticket)) return;
  stealing = false;
  for (int part = 0; part < parts; ++part) stealing = try_part(ticket, part, thread) || stealing;
  wait_past(ticket);
}

// Only a thread that holds a part looks at the steps, which cannot change until that part is done. A thread with an old
// ticket gets none, since every part of that step has been claimed.
bool Team::try_part(Ticket ticket, int part, int thread) {
  std::atomic<std::uint64_t>& claim = claims_[part].ticket;
  std::uint64_t last = claim;
  if (last >= ticket.number || !claim.compare_exchange_strong(last, ticket.number)) return false;
  try {
    (*part_)(ticket.number - first_ticket_, part, thread);
  } catch (const std::exception&) {
    const std::scoped_lock lock(mutex_);
    error_ = std::current_exception();
  }
  if (--unfinished_ == 0) open(ticket.number + 1);
  return true;
}

bool Team::spin_past(Ticket ticket) const {
  for (int spin = 0; spin < kShortSpin; ++spin) {
    if (open_.load() != ticket) return true;
    relax();
  }
  return false;
}

void Team::wait_past(Ticket ticket) {
  if (open_.load() != ticket) return;
  for (const Instant end = now() + kLongestSpin; !resting_ && now() < end;) {
    if (spin_past(ticket)) return;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  work_changed_.wait(lock, [&] { return open_.load() != ticket || closing_; });
  --sleepers_;
}

}  // namespace giveway::device
