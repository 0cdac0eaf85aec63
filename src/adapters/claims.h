#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace giveway::adapters {

/// What an unfinished job holds.
struct Claim {
  std::vector<std::string> adapters;       ///< By their full names. They cannot be deleted.
  std::optional<std::string> suffix;       ///< Only other jobs' adapters may take this name.
  std::optional<std::string> stable_name;  ///< That it may promote to. It cannot be deleted.
};

/// By the jobs' ids. Each search gives a job that has such a claim, if there is one.
class Claims {
 public:
  Claim& of(const std::string& job) { return claims_[job]; }
  void release(const std::string& job) { claims_.erase(job); }

  std::optional<std::string> on_adapter(const std::string& name) const {
    return find([&](const Claim& claim) { return std::ranges::count(claim.adapters, name) > 0; });
  }
  std::optional<std::string> on_suffix(const std::string& name) const {
    return find([&](const Claim& claim) { return claim.suffix == name; });
  }
  std::optional<std::string> on_stable_name(const std::string& name) const {
    return find([&](const Claim& claim) { return claim.stable_name == name; });
  }

 private:
  template <typename Test>
  std::optional<std::string> find(const Test& test) const {
    for (const auto& [job, claim] : claims_) {
      if (test(claim)) return job;
    }
    return std::nullopt;
  }

  std::map<std::string, Claim> claims_;
};

}  // namespace giveway::adapters
