#pragma once

#include "adapters/record.h"
#include "store/database.h"

namespace giveway::adapters {

/// Stable names, as the database holds them. Every change is one write. Any thread may use it.
class StableNames {
 public:
  explicit StableNames(store::Database& database) : database_(database) {}

  std::optional<StableName> find(const std::string& name) const;
  /// Newest first.
  std::vector<StableName> list() const;
  /// An adapter's full name. Nothing for the base, and for a name that is not there.
  std::optional<std::string> target(const std::string& name) const;

  /// Creates the name if need be. With no `adapter`, or with its target, that is all.
  StableName push(const std::string& name, const std::optional<std::string>& adapter);
  /// Refuses a name that is not there, or is at the base.
  StableName roll_back(const std::string& name);
  /// Takes an adapter out of every history.
  void forget(const std::string& adapter);
  void remove(const std::string& name) { database_.remove(store::Table::kNames, name); }

 private:
  void save(const StableName& stable);

  store::Database& database_;
};

}  // namespace giveway::adapters
