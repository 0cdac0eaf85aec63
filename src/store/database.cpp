#include "store/database.h"

#include <sqlite3.h>

#include <array>

#include "base/error.h"

namespace giveway::store {
namespace {

constexpr std::array kTableNames = {"files", "jobs", "events", "checkpoints", "adapters"};

const char* name_of(Table table) { return kTableNames[static_cast<std::size_t>(table)]; }

sqlite3* open(const Path& path) {
  sqlite3* connection = nullptr;
  sqlite3_open(path.c_str(), &connection);  // A failure shows in the first statement.
  return connection;
}

}  // namespace

Database::Database(const Path& path) : connection_(open(path), sqlite3_close) {
  const int format = std::stoi(run("PRAGMA user_version").at(0));
  if (format > kDatabaseFormat) {
    refuse("{} has format {}, and this Giveway knows format {}. Use a newer one.", path.filename().string(), format,
           kDatabaseFormat);
  }
  run("PRAGMA journal_mode = WAL");
  run("PRAGMA synchronous = FULL");
  // A client that deletes what it lists asks for the page after something that is gone.
  run("PRAGMA temp_store = MEMORY");
  run("CREATE TEMP TABLE removed (id TEXT PRIMARY KEY, counter INTEGER NOT NULL)");
  if (format == kDatabaseFormat) return;
  run("BEGIN");
  for (const char* name : kTableNames) {
    run(
        fmt::format("CREATE TABLE {} (counter INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
                    "owner TEXT NOT NULL, document TEXT NOT NULL)",
                    name));
    run(fmt::format("CREATE INDEX {0}_by_owner ON {0} (owner, counter)", name));
  }
  run(fmt::format("PRAGMA user_version = {}", kDatabaseFormat));
  run("COMMIT");
}

void Database::put(Table table, const Json& document, const std::string& owner) {
  run(fmt::format(
          "INSERT INTO {} (id, owner, document) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET document = ?3",
          name_of(table)),
      {document.at("id").get<std::string>(), owner, to_text(document)});
}

std::optional<Json> Database::get(Table table, const std::string& id) const {
  const std::vector<std::string> found =
      run(fmt::format("SELECT document FROM {} WHERE id = ?1", name_of(table)), {id});
  if (found.empty()) return std::nullopt;
  return std::optional<Json>(std::in_place, Json::parse(found.front()));
}

std::vector<Json> Database::list(Table table, const Query& query) const {
  std::string past = "TRUE";
  if (query.after) {
    const std::vector<std::string> found =
        run(fmt::format("SELECT counter FROM {} WHERE id = ?1 UNION ALL SELECT counter FROM removed WHERE id = ?1",
                        name_of(table)),
            {query.after});
    if (found.empty())
      throw Error(Fault::kInvalid, fmt::format("'after' is '{}', which is not in this list.", *query.after), "after");
    past = fmt::format("counter {} {}", query.newest_first ? "<" : ">", found.front());
  }
  const std::string sql = fmt::format("SELECT document FROM {} WHERE {} AND {} ORDER BY counter {} LIMIT {}",
                                      name_of(table), query.owner ? "owner = ?1" : "?1 IS NULL", past,
                                      query.newest_first ? "DESC" : "ASC", query.limit.value_or(-1));
  std::vector<Json> documents;
  for (const std::string& text : run(sql, {query.owner})) documents.push_back(Json::parse(text));
  return documents;
}

void Database::remove(Table table, const std::string& id) {
  run(fmt::format("REPLACE INTO removed SELECT id, counter FROM {} WHERE id = ?1", name_of(table)), {id});
  run(fmt::format("DELETE FROM {} WHERE id = ?1", name_of(table)), {id});
}

std::vector<std::string> Database::run(const std::string& sql,
                                       const std::vector<std::optional<std::string>>& arguments) const {
  const std::scoped_lock lock(mutex_);
  sqlite3_stmt* statement = nullptr;
  int status = sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  std::vector<std::string> rows;
  if (status == SQLITE_OK) {
    int index = 0;
    for (const std::optional<std::string>& argument : arguments) {
      ++index;
      if (argument)
        sqlite3_bind_text(statement, index, argument->data(), static_cast<int>(argument->size()), SQLITE_STATIC);
    }
    while ((status = sqlite3_step(statement)) == SQLITE_ROW)
      rows.emplace_back(reinterpret_cast<const char*>(sqlite3_column_text(statement, 0)));
  }
  if (status != SQLITE_DONE) fail("The job database failed: {}.", sqlite3_errmsg(connection_.get()));
  return rows;
}

}  // namespace giveway::store
