#include "store/message_tree.h"

#include "base/strings.h"

namespace giveway::store {

std::vector<MessageTree::Id> MessageTree::add(const Json& list) const {
  std::vector<Id> ids = {0};
  for (const Json& value : list) {
    const Sql::Arguments row = row_of(ids.back(), value);
    std::optional<std::string> id = find_row(row);
    if (!id) id = sql_.first("INSERT INTO messages (parent, digest, body) VALUES (?, ?, ?) RETURNING id", row);
    ids.push_back(std::stoll(id.value_or("")));
  }
  return ids;
}

std::optional<MessageTree::Id> MessageTree::find(const Json& list) const {
  Id last = 0;
  for (const Json& value : list) {
    const std::optional<std::string> id = find_row(row_of(last, value));
    if (!id) return std::nullopt;
    last = std::stoll(*id);
  }
  return last;
}

Sql::Arguments MessageTree::row_of(Id parent, const Json& value) {
  const std::string body = to_text(value);
  return {std::to_string(parent), std::to_string(fnv_hash(body)), body};
}

std::optional<std::string> MessageTree::find_row(const Sql::Arguments& row) const {
  return sql_.first("SELECT id FROM messages WHERE parent = ? AND digest = ? AND body = ?", row);
}

Json MessageTree::read(Id last) const {
  Json list = Json::array();
  for (const std::string& body : sql_.run("WITH RECURSIVE way (id) AS (VALUES (CAST(? AS INTEGER)) UNION ALL SELECT "
                                          "parent FROM messages JOIN way USING (id)) "
                                          "SELECT body FROM messages JOIN way USING (id) ORDER BY id",
                                          {std::to_string(last)})) {
    list.push_back(Json::parse(body));
  }
  return list;
}

MessageTree::Node MessageTree::node(Id id) const {
  const auto column = [&](const std::string& name) {
    return sql_.run("SELECT " + name + " FROM messages WHERE id = ?", {std::to_string(id)}).at(0);
  };
  return {id, std::stoll(column("parent")), Json::parse(column("body"))};
}

void MessageTree::prune(Id last, const std::function<bool(Id)>& in_use) const {
  while (last != 0 && !in_use(last)) {
    const auto parent = sql_.first(
        "DELETE FROM messages WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM messages WHERE parent = ?1) RETURNING parent",
        {std::to_string(last)});
    last = std::stoll(parent.value_or("0"));
  }
}

}  // namespace giveway::store
