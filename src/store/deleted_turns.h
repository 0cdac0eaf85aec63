#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "base/json.h"

namespace giveway::store {

/// Digests of the turns that were deleted since the server started, by which a later turn that holds one's text is
/// known. They are never written to disk, where a digest would let a short text be guessed. Call it within a
/// transaction.
class DeletedTurns {
 public:
  /// Of a list of messages. The empty list's is 0.
  using Digest = std::uint64_t;

  /// A deleted turn that some messages go on from.
  struct Match {
    std::size_t asked;  ///< How many of the messages that turn was asked. The next is an assistant's.
    bool same_reply;    ///< That message is the turn's reply or its correction.
    std::int64_t deletion;
    bool with_conversation;
  };

  /// Only roles and texts count, since clients give a call another id when they send it back.
  static Digest digest_after(Digest digest, const Json& message);

  /// `replies` are texts. `deletion` numbers the act that deleted the turn.
  void add(Digest asked, const std::vector<std::string>& replies, std::int64_t deletion, bool with_conversation);
  std::vector<Match> within(const Json& messages) const;

 private:
  static constexpr std::size_t kMostRemembered = 100'000;

  struct Entry {
    std::vector<std::uint64_t> replies;
    std::int64_t deletion;
    bool with_conversation;
  };

  std::multimap<Digest, Entry> entries_;  ///< By the digest of what each was asked.
  std::deque<decltype(entries_)::iterator> oldest_first_;
};

}  // namespace giveway::store
