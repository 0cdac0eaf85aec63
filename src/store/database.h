#pragma once

#include "base/json.h"
#include "store/sql.h"

namespace giveway::store {

enum class Table : std::uint8_t { kFiles, kJobs, kEvents, kCheckpoints, kAdapters, kNames, kConversations, kTurns };

/// A page of a table, in the order in which its documents were first put.
struct Query {
  std::optional<std::string> owner;
  std::optional<std::string> after;  ///< An id. One that the table lacks is refused, unless it was just removed.
  std::optional<int> limit;
  bool newest_first = true;
  /// SQL about `document`, with a `?` for each argument.
  std::string condition = "TRUE";
  Sql::Arguments arguments;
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
  void remove_owned(Table table, const std::string& owner);

  /// A named number, which is 0 until it is set.
  std::int64_t tally(const std::string& name) const;
  std::int64_t set_tally(const std::string& name, std::int64_t value);

  const Sql& sql() const { return sql_; }

 private:
  Sql sql_;
};

}  // namespace giveway::store
