#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

struct sqlite3;

namespace giveway::store {

/// A connection to SQLite. Any thread may use it.
class Sql {
 public:
  /// An absent one is NULL.
  using Arguments = std::vector<std::optional<std::string>>;

  explicit Sql(const Path& path);

  /// The first column of each row, as text. A NULL is left out.
  std::vector<std::string> run(const std::string& sql, const Arguments& arguments = {}) const;
  /// The first row's, if there is one.
  std::optional<std::string> first(const std::string& sql, const Arguments& arguments = {}) const;
  /// All that `work` writes is kept, or none of it, and no other thread comes between. They may nest.
  void transaction(const std::function<void()>& work) const;

 private:
  mutable std::recursive_mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace giveway::store
