#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace giveway::http {

/// An amount of which all connections hold parts, such as bytes of memory. Any thread may use it.
class Allowance {
 public:
  /// A part, which is given back when it ends. It may outlive the allowance.
  class Part {
   public:
    explicit Part(const Allowance& whole) : taken_(whole.taken_), most_(whole.most_) {}
    Part(Part&& other) noexcept : Part(other, std::exchange(other.own_, 0)) {}
    Part& operator=(Part&&) = delete;
    ~Part() { clear(); }

    /// Returns false, and takes nothing, if there is not that much left.
    bool take(std::int64_t amount) {
      const bool fits = (*taken_ += amount) <= most_;
      fits ? own_ += amount : * taken_ -= amount;
      return fits;
    }
    void clear() { *taken_ -= std::exchange(own_, 0); }
    std::int64_t size() const { return own_; }

   private:
    Part(const Part& like, std::int64_t own) : taken_(like.taken_), most_(like.most_), own_(own) {}

    std::shared_ptr<std::atomic<std::int64_t>> taken_;
    std::int64_t most_;
    std::int64_t own_ = 0;
  };

  explicit Allowance(std::int64_t most) : most_(most) {}

  std::int64_t most() const { return most_; }
  std::int64_t taken() const { return *taken_; }

 private:
  std::shared_ptr<std::atomic<std::int64_t>> taken_ = std::make_shared<std::atomic<std::int64_t>>(0);
  std::int64_t most_;
};

}  // namespace giveway::http
