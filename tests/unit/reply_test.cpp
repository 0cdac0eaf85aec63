#include "chat/reply.h"

#include <gtest/gtest.h>

namespace giveway {
namespace {

using Strings = std::vector<std::string>;

/// What is sent after each token, and at the end.
Strings pieces(const Strings& stops, const Strings& tokens) {
  chat::ReplyText text(stops);
  Strings sent;
  for (const std::string& token : tokens) sent.push_back(text.add(token));
  sent.push_back(text.finish());
  return sent;
}

TEST(ReplyText, HoldsBackHalfACharacter) {
  EXPECT_EQ(pieces({}, {"a\xF0\x9F", "\x99", "\x82!"}), (Strings{"a", "", "🙂!", ""}));
}

TEST(ReplyText, MatchesAStopAcrossTokens) {
  EXPECT_EQ(pieces({"END"}, {"the E", "N", "D of", " it"}), (Strings{"the ", "", "", "", ""}));
}

TEST(ReplyText, ReleasesAPrefixThatCameToNothing) {
  EXPECT_EQ(pieces({"END"}, {"E", "Nt", " EN"}), (Strings{"", "ENt", " ", "EN"}));
}

TEST(ReplyText, TheEarliestMatchWins) { EXPECT_EQ(pieces({"c", "b"}, {"abc"}), (Strings{"a", ""})); }

}  // namespace
}  // namespace giveway
