#pragma once

#include "store/database.h"

namespace giveway::jobs {

/// Names that clients keep using while what they point to changes. Each has a history of adapters, whose last is its
/// target; with none, it points to the base. Every change is one write. Any thread may use it.
class StableNames {
 public:
  explicit StableNames(store::Database& database) : database_(database) {}

  std::optional<Json> find(const std::string& name) const { return database_.get(store::Table::kNames, name); }
  std::vector<Json> list() const { return database_.list(store::Table::kNames); }
  /// An adapter's full name. Nothing for the base, and for a name that is not there.
  std::optional<std::string> target(const std::string& name) const;
  std::vector<std::string> pointing_to(const std::string& adapter) const;

  /// Creates the name if need be. With no `adapter`, or with its target, that is all.
  Json push(const std::string& name, const std::optional<std::string>& adapter);
  /// Refuses a name that is not there, or is at the base.
  Json roll_back(const std::string& name);
  /// Takes an adapter out of every history.
  void forget(const std::string& adapter);
  void remove(const std::string& name) { database_.remove(store::Table::kNames, name); }

 private:
  Json save(Json stable, const std::vector<std::string>& history);

  store::Database& database_;
};

}  // namespace giveway::jobs
