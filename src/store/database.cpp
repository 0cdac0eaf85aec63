#include "store/database.h"

#include <array>

#include "base/error.h"
#include "store/schema.h"

namespace giveway::store {
namespace {

constexpr std::array kTableNames = {"files",    "jobs",  "events",        "checkpoints",
                                    "adapters", "names", "conversations", "turns"};
constexpr int kRemovedRemembered = 20'000;

const char* name_of(Table table) { return kTableNames[static_cast<std::size_t>(table)]; }

}  // namespace

Database::Database(const Path& path) : sql_(path) {
  bring_up_to_date(sql_);
  // A client that deletes what it lists asks for the page after something that is gone.
  sql_.run("PRAGMA temp_store = MEMORY");
  sql_.run("CREATE TEMP TABLE removed (id TEXT UNIQUE, counter INTEGER NOT NULL)");
}

void Database::put(Table table, const Json& document, const std::string& owner) {
  sql_.run(fmt::format(
               "INSERT INTO {} (id, owner, document) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET document = ?3",
               name_of(table)),
           {document.at("id").get<std::string>(), owner, to_text(document)});
}

std::optional<Json> Database::get(Table table, const std::string& id) const {
  const auto found = sql_.first(fmt::format("SELECT document FROM {} WHERE id = ?1", name_of(table)), {id});
  return found ? std::optional<Json>(std::in_place, Json::parse(*found)) : std::nullopt;
}

std::vector<Json> Database::list(Table table, const Query& query) const {
  std::string past = "TRUE";
  if (query.after) {
    const auto found = sql_.first(
        fmt::format("SELECT counter FROM {} WHERE id = ?1 UNION ALL SELECT counter FROM removed WHERE id = ?1",
                    name_of(table)),
        {query.after});
    if (!found)
      throw Error(Fault::kInvalid, fmt::format("'after' is '{}', which is not in this list.", *query.after), "after");
    past = fmt::format("counter {} {}", query.newest_first ? "<" : ">", *found);
  }
  const std::string sql = fmt::format("SELECT document FROM {} WHERE {} AND {} AND {} ORDER BY counter {} LIMIT {}",
                                      name_of(table), query.condition, query.owner ? "owner = ?" : "? IS NULL", past,
                                      query.newest_first ? "DESC" : "ASC", query.limit.value_or(-1));
  Sql::Arguments arguments = query.arguments;
  arguments.push_back(query.owner);
  std::vector<Json> documents;
  for (const std::string& text : sql_.run(sql, arguments)) documents.push_back(Json::parse(text));
  return documents;
}

void Database::remove(Table table, const std::string& id) {
  sql_.run(fmt::format("REPLACE INTO removed SELECT id, counter FROM {} WHERE id = ?1", name_of(table)), {id});
  sql_.run(fmt::format("DELETE FROM removed WHERE rowid < (SELECT max(rowid) FROM removed) - {}", kRemovedRemembered));
  sql_.run(fmt::format("DELETE FROM {} WHERE id = ?1", name_of(table)), {id});
}

void Database::remove_owned(Table table, const std::string& owner) {
  sql_.run(fmt::format("DELETE FROM {} WHERE owner = ?1", name_of(table)), {owner});
}

std::int64_t Database::tally(const std::string& name) const {
  return std::stoll(sql_.first("SELECT value FROM tallies WHERE name = ?", {name}).value_or("0"));
}

std::int64_t Database::set_tally(const std::string& name, std::int64_t value) {
  sql_.run("REPLACE INTO tallies VALUES (?, ?)", {name, std::to_string(value)});
  return value;
}

}  // namespace giveway::store
