#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/json.h"

struct sqlite3;

namespace giveway::store {

/// The version of the tables and of the documents in them. docs/formats.md describes it.
constexpr int kDatabaseFormat = 1;

enum class Table : std::uint8_t { kFiles, kJobs, kEvents, kCheckpoints, kAdapters };

/// A page of a table, in the order in which its documents were first put.
struct Query {
  std::optional<std::string> owner;
  std::optional<std::string> after;  ///< An id. One that the table lacks is refused.
  std::optional<int> limit;
  bool newest_first = true;
};

/// JSON documents by their "id", in SQLite. A write is on disk when it returns. Any thread may use it.
class Database {
 public:
  /// Refuses a database from a newer release.
  explicit Database(const Path& path);

  /// Adds a document, or replaces the one of its id. `owner` groups documents: a job's events, or a purpose's files.
  void put(Table table, const Json& document, const std::string& owner = {});
  std::optional<Json> get(Table table, const std::string& id) const;
  std::vector<Json> list(Table table, const Query& query = {}) const;
  void remove(Table table, const std::string& id);

 private:
  /// The first column of each row. An absent argument is NULL.
  std::vector<std::string> run(const std::string& sql,
                               const std::vector<std::optional<std::string>>& arguments = {}) const;

  mutable std::mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace giveway::store
