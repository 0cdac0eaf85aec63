#pragma once

#include "base/json.h"
#include "store/sql.h"

namespace giveway::store {

/// Lists of JSON values that store a common beginning once. A list goes by the id of its last value, and 0 is the
/// empty one. Call it within a transaction.
class MessageTree {
 public:
  using Id = std::int64_t;

  /// The last value of a list, and the list before it.
  struct Node {
    Id id;
    Id parent;
    Json value;
  };

  explicit MessageTree(const Sql& sql) : sql_(sql) {}

  /// The ids of each of the list's beginnings, from the empty one to the whole.
  std::vector<Id> add(const Json& list) const;
  Json read(Id last) const;
  Node node(Id id) const;
  /// The id of a list, if it is there.
  std::optional<Id> find(const Json& list) const;
  /// Removes a list's values from its end, as far as no longer list and nothing `in_use` has them.
  void prune(Id last, const std::function<bool(Id)>& in_use) const;

 private:
  /// The parent, digest and body of the row that follows `parent` with `value`.
  static Sql::Arguments row_of(Id parent, const Json& value);
  std::optional<std::string> find_row(const Sql::Arguments& row) const;

  const Sql& sql_;
};

}  // namespace giveway::store
