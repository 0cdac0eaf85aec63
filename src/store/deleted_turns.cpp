#include "store/deleted_turns.h"

#include <algorithm>

#include "base/strings.h"

namespace giveway::store {
namespace {

std::uint64_t digest_of_text(const std::string& text) { return fnv_hash(trim(text)); }

}  // namespace

DeletedTurns::Digest DeletedTurns::digest_after(Digest digest, const Json& message) {
  return fnv_hash(to_text({message.at("role"), digest_of_text(message.at("content"))}), digest);
}

void DeletedTurns::add(Digest asked, const std::vector<std::string>& replies, std::int64_t deletion,
                       bool with_conversation) {
  Entry entry{.deletion = deletion, .with_conversation = with_conversation};
  for (const std::string& reply : replies) entry.replies.push_back(digest_of_text(reply));
  oldest_first_.push_back(entries_.emplace(asked, std::move(entry)));
  if (oldest_first_.size() <= kMostRemembered) return;
  entries_.erase(oldest_first_.front());
  oldest_first_.pop_front();
}

std::vector<DeletedTurns::Match> DeletedTurns::within(const Json& messages) const {
  std::vector<Match> matches;
  Digest asked = 0;
  for (std::size_t index = 0; index < messages.size() && !entries_.empty(); ++index) {
    const Json& message = messages[index];
    const auto [first, end] = entries_.equal_range(asked);
    for (auto entry = first; entry != end && message.at("role") == "assistant"; ++entry) {
      const bool same_reply = std::ranges::count(entry->second.replies, digest_of_text(message.at("content"))) > 0;
      matches.push_back({index, same_reply, entry->second.deletion, entry->second.with_conversation});
    }
    asked = digest_after(asked, message);
  }
  return matches;
}

}  // namespace giveway::store
