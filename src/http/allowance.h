#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace giveway::http {

/// An amount that all connections share, such as bytes of memory. Any thread may use it.
class Allowance {
 public:
  /// Some of the amount, which is given back when the lease ends. It may outlive the allowance.
  class Lease {
   public:
    explicit Lease(const Allowance& whole) : taken_(whole.taken_), most_(whole.most_) {}
    Lease(Lease&& other) noexcept : Lease(other, std::exchange(other.own_, 0)) {}
    Lease& operator=(Lease&&) = delete;
    ~Lease() { clear(); }

    /// Returns false, and takes nothing, if there is not that much left.
    bool take(std::int64_t amount) {
      const auto in_all = *taken_ += amount;
      if (in_all > most_) {
        *taken_ -= amount;
        return false;
      }
      own_ += amount;
      return true;
    }
    void give_back(std::int64_t amount) {
      own_ -= amount;
      *taken_ -= amount;
    }
    void clear() { give_back(own_); }
    std::int64_t size() const { return own_; }

   private:
    Lease(const Lease& like, std::int64_t own) : taken_(like.taken_), most_(like.most_), own_(own) {}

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
