#include "learn/training_file.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::learn {
namespace {

/// Earlier rows that are mixed in for each new one, and the least that are if there are as many.
constexpr std::size_t kEarlierForEachNew = 4;
constexpr std::size_t kLeastEarlier = 100;
/// Of a round of the rule: the newest.
constexpr std::size_t kMostHeldOut = 200;

const Json& feedback_of(const Json& turn) { return turn.at("giveway").at("feedback"); }
const Json& choice_of(const Json& turn) {
  return turn.at("choices").at(feedback_of(turn).at("choice").get<std::size_t>());
}
std::int64_t number_of(const Json& turn) { return turn.at("internal").at("judged"); }

/// Why a turn gives no row, as the name of its count. Null if it gives one.
const char* obstacle(const Json& turn, bool pairs) {
  const Json& correction = feedback_of(turn).at("correction");
  const Json& reply = choice_of(turn).at("message");
  if (turn.at("internal").contains("after_deleted")) return "after_a_deleted_turn";
  if (turn.at("internal").at("raw") == true) return "raw_prompts";
  if (correction.is_null() && (pairs || feedback_of(turn).at("rating") == "bad")) return "not_corrected";
  if (pairs && correction == reply.at("content")) return "not_corrected";
  if (!pairs && !correction.is_null()) return nullptr;
  if (!pairs && choice_of(turn).at("finish_reason") == "length") return "cut_short";
  return trim(reply.at("content").get<std::string>()).empty() && !reply.contains("tool_calls") ? "empty" : nullptr;
}

/// Only the judged turn is trained.
Json row_of(const Json& turn, store::Asked asked, bool pairs) {
  Json reply = choice_of(turn).at("message");
  if (asked.setting.erase("continue_final_message") > 0) {
    reply["content"] = asked.messages.back().at("content").get<std::string>() + reply.at("content").get<std::string>();
    asked.messages.erase(asked.messages.size() - 1);
  }
  const Json& correction = feedback_of(turn).at("correction");
  const Json better = correction.is_null() ? reply : Json({{"role", "assistant"}, {"content", correction}});
  if (!pairs) {
    for (Json& message : asked.messages) {
      if (message.at("role") == "assistant") message["weight"] = 0;
    }
    asked.messages.push_back(better);
  }
  Json input = {{"messages", std::move(asked.messages)}};
  input.update(asked.setting);
  if (!pairs) return input;
  return {
      {"input", input}, {"preferred_output", Json::array({better})}, {"non_preferred_output", Json::array({reply})}};
}

/// Leaves every new turn and a sample of the earlier ones, and returns how many are new.
std::size_t mix(std::vector<Json>& turns, std::int64_t learned) {
  const auto earlier = std::ranges::partition(turns, [&](const Json& turn) { return number_of(turn) > learned; });
  const std::size_t fresh = turns.size() - earlier.size();
  std::ranges::shuffle(earlier, std::mt19937_64(learned));
  turns.resize(fresh + std::min(earlier.size(), std::max(kLeastEarlier, kEarlierForEachNew * fresh)));
  return fresh;
}

}  // namespace

Json make_training_file(const store::Conversations& conversations, store::Store& store, const Selection& selection,
                        const std::function<void()>& pause) {
  const std::vector<Json> judged = conversations.turns(
      {.newest_first = false, .condition = "json_extract(document, '$.internal.judged') > 0"}, selection.metadata);
  Json skipped = Json::object();
  std::vector<Json> training;
  std::vector<Json> held_out;
  for (const Json& turn : judged) {
    if (const char* reason = obstacle(turn, selection.pairs)) {
      skipped[reason] = skipped.value(reason, 0) + 1;
    } else if (selection.holds_out && turn.at("giveway").at("held_out") == true) {
      held_out.push_back(turn);
    } else {
      training.push_back(turn);
    }
  }
  const std::size_t fresh = selection.learned ? mix(training, *selection.learned) : training.size();
  if (selection.learned && held_out.size() > kMostHeldOut)
    held_out.erase(held_out.begin(), held_out.end() - kMostHeldOut);
  if (fresh == 0) {
    refuse(
        "There are no rows to train on. {} turns are stored, and {} of those selected have feedback: {} held out, and "
        "skipped {}. {}",
        store.database().sql().first("SELECT count(*) FROM turns").value_or("0"), judged.size(), held_out.size(),
        skipped.empty() ? "none" : to_text(skipped),
        selection.pairs ? "A pair needs a correction." : "A row needs a good rating or a correction.");
  }

  const std::size_t rows = training.size();
  for (std::size_t i = 0; i < fresh * (selection.repeats(fresh) - 1); ++i)
    training.push_back(Json(training[i % fresh]));

  const auto write = [&](const std::vector<Json>& turns, const std::vector<Json>& extra, const char* name,
                         const Json& about) {
    return store.add_file(name, "fine-tune", about, [&](const AtomicFile& file) {
      for (const Json& turn : turns) {
        if (auto asked = conversations.asked(turn))
          file.append(to_text(row_of(turn, std::move(*asked), selection.pairs)) + "\n");
        pause();
      }
      for (const Json& row : extra) file.append(to_text(row) + "\n");
    });
  };
  const Json validation =
      held_out.empty() ? Json() : write(held_out, {}, "held-out.jsonl", {{"rows", held_out.size()}}).at("id");
  try {
    return write(training, selection.extra_rows, "conversations.jsonl",
                 {{"method", selection.pairs ? "dpo" : "supervised"},
                  {"rows", rows},
                  {"new_rows", fresh},
                  {"held_out_rows", held_out.size()},
                  {"validation_file", validation},
                  {"skipped", skipped}});
  } catch (const std::exception&) {
    if (!validation.is_null()) store.remove_file(validation);
    throw;
  }
}

}  // namespace giveway::learn
