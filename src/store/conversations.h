#pragma once

#include "store/database.h"
#include "store/message_tree.h"

namespace giveway::store {

/// What a turn was asked, in the form of OpenAI's chat completions.
struct Asked {
  Json messages = Json::array();
  Json setting = Json::object();  ///< `tools`, `chat_template_kwargs` and `continue_final_message`, where given.
};

/// Turns that were kept, and the conversations that they form. A turn is OpenAI's stored completion, with a `giveway`
/// object and an `internal` one. It goes on from the turn whose messages its own begin with. Any thread may use it.
class Conversations {
 public:
  /// Of the conversations that get feedback, each one in this many is held out of training, for good.
  static constexpr int kHeldOutEvery = 5;

  /// Past `most_bytes` the oldest turns go, those without feedback first.
  Conversations(Database& database, std::int64_t most_bytes)
      : database_(database), tree_(database.sql()), most_bytes_(most_bytes) {}

  void add(Json turn, const Asked& asked);
  /// Fails with kNotFound, and says how turns are kept.
  Json turn(const std::string& id) const;
  /// Nothing if the turn has been removed since it was read.
  std::optional<Asked> asked(const Json& turn) const;
  /// Each of `metadata`'s members must be in a turn's.
  std::vector<Json> turns(Query query, const Json& metadata) const;
  Json set_metadata(const std::string& id, const Json& metadata);
  /// It replaces any earlier feedback on the turn. The turn's `internal.judged` is then larger than any other's.
  Json set_feedback(const std::string& id, const Json& feedback);
  /// Later turns of its conversation still hold its text, so they are marked `internal.after_deleted`.
  void remove_turn(const std::string& id);

  /// Both have the number of turns, and of those with feedback.
  Json conversation(const std::string& id) const;
  std::vector<Json> conversations(const Query& query) const;
  void remove_conversation(const std::string& id);

 private:
  std::optional<std::string> goes_on_from(const std::vector<MessageTree::Id>& way, const Json& messages) const;
  void drop(const Json& turn);
  void make_room();
  Json with_counts(Json conversation) const;

  Database& database_;
  MessageTree tree_;
  std::int64_t most_bytes_;
};

}  // namespace giveway::store
