#include "store/sql.h"

#include <sqlite3.h>

#include "base/error.h"

namespace giveway::store {
namespace {

sqlite3* open(const Path& path) {
  sqlite3* connection = nullptr;
  sqlite3_open(path.c_str(), &connection);  // A failure shows in the first statement.
  return connection;
}

}  // namespace

Sql::Sql(const Path& path) : connection_(open(path), sqlite3_close) {}

std::vector<std::string> Sql::run(const std::string& sql, const Arguments& arguments) const {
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
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
      if (const auto* text = sqlite3_column_text(statement, 0)) rows.emplace_back(reinterpret_cast<const char*>(text));
    }
  }
  if (status != SQLITE_DONE) fail("The job database failed: {}.", sqlite3_errmsg(connection_.get()));
  return rows;
}

std::optional<std::string> Sql::first(const std::string& sql, const Arguments& arguments) const {
  std::vector<std::string> rows = run(sql, arguments);
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

void Sql::transaction(const std::function<void()>& work) const {
  const std::scoped_lock lock(mutex_);
  if (!sqlite3_get_autocommit(connection_.get())) return work();
  run("BEGIN IMMEDIATE");
  try {
    work();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // SQLite may have done so already.
    throw;
  }
}

}  // namespace giveway::store
