#include "store/conversations.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::store {
namespace {

/// Spelled as the indices of the table are.
std::string internal(const char* key) { return fmt::format("json_extract(document, '$.internal.{}')", key); }

std::string conversation_of(const Json& turn) { return turn.at("giveway").at("conversation"); }

}  // namespace

void Conversations::add(Json turn, const Asked& asked) {
  // Agents put the time in their system message, so it is kept apart from the rest.
  const auto rest = std::find_if(asked.messages.begin(), asked.messages.end(),
                                 [](const Json& message) { return message.at("role") != "system"; });
  const Json messages(rest, asked.messages.end());
  database_.sql().transaction([&] {
    const std::vector<MessageTree::Id> way = tree_.add(messages);
    const std::optional<std::string> earlier = goes_on_from(way, messages);
    const std::string conversation = earlier.value_or(random_id("conv-"));
    if (!earlier) {
      database_.put(Table::kConversations, {{"id", conversation},
                                            {"object", "chat.conversation"},
                                            {"created_at", turn.at("created")},
                                            {"held_out", nullptr}});
    }
    turn["giveway"].update({{"conversation", conversation}, {"feedback", nullptr}});
    turn["internal"].update({{"last", way.back()},
                             {"system", tree_.add(Json(asked.messages.begin(), rest)).back()},
                             {"setting", tree_.add(Json::array({asked.setting})).back()}});
    database_.put(Table::kTurns, turn, conversation);
    make_room();
  });
}

/// A client may respell or replace a reply, so the reply only decides between turns that were asked the same.
std::optional<std::string> Conversations::goes_on_from(const std::vector<MessageTree::Id>& way,
                                                       const Json& messages) const {
  const std::string sql = fmt::format(
      "SELECT owner FROM turns WHERE {} = +CAST(?1 AS INTEGER) ORDER BY ?2 IN ("
      "coalesce(json_extract(document, '$.choices[0].message.content'), ''), "
      "coalesce(json_extract(document, '$.giveway.feedback.correction'), 0)) DESC, counter DESC LIMIT 1",
      internal("last"));
  for (std::size_t length = messages.size(); length-- > 1;) {
    if (messages[length].at("role") != "assistant") continue;
    if (auto found = database_.sql().first(
            sql, {std::to_string(way[length]), messages[length].at("content").get<std::string>()}))
      return found;
  }
  return std::nullopt;
}

Json Conversations::turn(const std::string& id) const {
  if (std::optional<Json> found = database_.get(Table::kTurns, id)) return std::move(*found);
  throw Error(Fault::kNotFound,
              fmt::format("No turn '{}' is stored. To store turns, send 'store': true with them, or start the server "
                          "with --record.",
                          id));
}

std::optional<Asked> Conversations::asked(const Json& turn) const {
  std::optional<Asked> asked;
  database_.sql().transaction([&] {
    if (!database_.get(Table::kTurns, turn.at("id"))) return;
    const Json& ids = turn.at("internal");
    asked = {tree_.read(ids.at("system")), tree_.read(ids.at("setting")).at(0)};
    for (Json& message : tree_.read(ids.at("last"))) asked->messages.push_back(std::move(message));
  });
  return asked;
}

std::vector<Json> Conversations::turns(Query query, const Json& metadata) const {
  query.condition +=
      " AND NOT EXISTS (SELECT key, value FROM json_each(?) EXCEPT "
      "SELECT key, value FROM json_each(document, '$.metadata'))";
  query.arguments.emplace_back(metadata.empty() ? "{}" : to_text(metadata));
  return database_.list(Table::kTurns, query);
}

Json Conversations::set_metadata(const std::string& id, const Json& metadata) {
  Json changed;
  database_.sql().transaction([&] {
    changed = turn(id);
    changed["metadata"] = metadata;
    database_.put(Table::kTurns, changed);
  });
  return changed;
}

Json Conversations::set_feedback(const std::string& id, const Json& feedback) {
  const auto next = [&](const char* tally) { return database_.set_tally(tally, database_.tally(tally) + 1); };
  Json judged;
  database_.sql().transaction([&] {
    judged = turn(id);
    Json stored = database_.get(Table::kConversations, conversation_of(judged)).value_or(Json());
    if (stored.at("held_out").is_null()) {
      stored["held_out"] = next("judged conversations") % kHeldOutEvery == 0;
      database_.put(Table::kConversations, stored);
    }
    judged["giveway"].update({{"feedback", feedback}, {"held_out", stored.at("held_out")}});
    judged["internal"]["judged"] = next("feedback");
    database_.put(Table::kTurns, judged);
  });
  return judged;
}

void Conversations::remove_turn(const std::string& id) {
  database_.sql().transaction([&] {
    const Json removed = turn(id);
    database_.sql().run(
        "UPDATE turns SET document = json_set(document, '$.internal.after_deleted', json('true')) "
        "WHERE owner = ? AND counter > (SELECT counter FROM turns WHERE id = ?)",
        {conversation_of(removed), id});
    drop(removed);
  });
  database_.sql().run("PRAGMA main.wal_checkpoint(TRUNCATE)");  // The log still has the text.
}

Json Conversations::conversation(const std::string& id) const {
  if (std::optional<Json> found = database_.get(Table::kConversations, id)) return with_counts(std::move(*found));
  throw Error(Fault::kNotFound, fmt::format("There is no conversation '{}'.", id));
}

std::vector<Json> Conversations::conversations(const Query& query) const {
  std::vector<Json> found = database_.list(Table::kConversations, query);
  for (Json& each : found) each = with_counts(std::move(each));
  return found;
}

Json Conversations::with_counts(Json conversation) const {
  constexpr int kOpeningCharacters = 80;
  const std::string id = conversation.at("id");
  conversation.update(Json::parse(
      database_.sql()
          .run(fmt::format("SELECT json_object('turns', count(*), 'judged', count({})) FROM turns WHERE owner = ?",
                           internal("judged")),
               {id})
          .at(0)));
  conversation["opening"] =
      database_.sql()
          .first(fmt::format("SELECT substr(json_extract(body, '$.content'), 1, {}) FROM messages WHERE id = "
                             "(SELECT {} FROM turns WHERE owner = ? ORDER BY counter LIMIT 1)",
                             kOpeningCharacters, internal("last")),
                 {id})
          .value_or("");
  return conversation;
}

void Conversations::remove_conversation(const std::string& id) {
  database_.sql().transaction([&] {
    conversation(id);
    for (const Json& each : database_.list(Table::kTurns, {.owner = id})) drop(each);
  });
  database_.sql().run("PRAGMA main.wal_checkpoint(TRUNCATE)");
}

void Conversations::drop(const Json& turn) {
  const Sql& sql = database_.sql();
  database_.remove(Table::kTurns, turn.at("id"));
  if (!sql.first("SELECT 1 FROM turns WHERE owner = ? LIMIT 1", {conversation_of(turn)}))
    database_.remove(Table::kConversations, conversation_of(turn));
  for (const char* key : {"last", "system", "setting"}) {
    tree_.prune(turn.at("internal").at(key), [&](MessageTree::Id id) {
      return sql.first(fmt::format("SELECT 1 FROM turns WHERE {} = {} LIMIT 1", internal(key), id)).has_value();
    });
  }
}

void Conversations::make_room() {
  for (const std::string& which : {internal("judged") + " IS NULL", std::string("TRUE")}) {
    while (database_.tally("bytes") > most_bytes_) {
      // The newest stays, since feedback on it may be on its way.
      const std::vector<Json> oldest = database_.list(
          Table::kTurns,
          {.limit = 1, .newest_first = false, .condition = which + " AND counter < (SELECT max(counter) FROM turns)"});
      if (oldest.empty()) break;
      drop(oldest.front());
    }
  }
}

}  // namespace giveway::store
