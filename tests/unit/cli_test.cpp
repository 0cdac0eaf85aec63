#include <gtest/gtest.h>

#include "base/error.h"
#include "base/percent.h"
#include "base/scratch_folder.h"
#include "bench/statistics.h"
#include "bench/trace.h"
#include "client/hub.h"
#include "client/hub_files.h"
#include "client/reply.h"
#include "client/sse.h"
#include "client/terminal.h"

namespace giveway::cli {
namespace {

using Strings = std::vector<std::string>;

template <typename Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

std::string percent_refusal(const char* text) {
  return refusal([&] { parse_percent_ppm("--share", text); });
}

std::vector<bench::TraceRow> trace_of(std::string_view text) {
  const ScratchFolder folder(std::filesystem::temp_directory_path());
  File::create(folder / "t.csv").append(text);
  return bench::read_trace(folder / "t.csv");
}

std::string trace_refusal(const char* text) {
  return refusal([&] { trace_of(text); });
}

Strings chosen(const Strings& files, const std::string& quant) {
  return client::choose_files(files, quant).value_or(client::ModelFiles()).names;
}

TEST(Percent, ReadsMillionths) {
  EXPECT_EQ(parse_percent_ppm("--share", "10%"), 100'000);
  EXPECT_EQ(parse_percent_ppm("--share", "0.0001%"), 1);
  EXPECT_EQ(parse_percent_ppm("--share", "99.9999%"), 999'999);
}

TEST(Percent, GivesTheRightSpellingForABareNumber) {
  EXPECT_EQ(percent_refusal("10"), "--share needs a percent sign: write --share 10%.");
  EXPECT_EQ(percent_refusal("0.25"), "--share needs a percent sign: write --share 25%.");
}

TEST(Percent, RefusesOtherTextAndValuesOutOfRange) {
  for (const char* text : {"", "%", "ten%", "10%%", "0%", "100%", "-5%", "nan%", "inf%", "1e999%"}) {
    EXPECT_TRUE(percent_refusal(text).starts_with("--share ")) << text;
  }
}

TEST(SseParser, GivesTheSameEventsWhereverTheBytesAreCut) {
  const std::string_view bytes = ": alive\n\nevent: x\r\ndata: one\r\n\r\ndata:two\ndata:  lines\n\ndata: unfinished\n";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    client::SseParser parser;
    Strings events = parser.feed(bytes.substr(0, cut));
    for (const std::string& event : parser.feed(bytes.substr(cut))) events.push_back(event);
    EXPECT_EQ(events, (Strings{"one", "two\n lines"})) << cut;
  }
}

TEST(Reply, ReadsPathsLeniently) {
  const Json reply = Json::parse(R"({"choices": [{"text": "hi", "index": 3}], "error": "plain"})");
  EXPECT_EQ(client::text_at(reply, "choices.0.text"), "hi");
  EXPECT_EQ(client::number_at(reply, "choices.0.index"), 3);
  EXPECT_EQ(client::number_at(reply, "choices.1.index"), std::nullopt);
  EXPECT_EQ(client::text_at(reply, "choices.text"), "");
  EXPECT_EQ(client::error_message(reply), "plain");
}

TEST(Terminal, MakesControlCharactersHarmless) {
  EXPECT_EQ(client::printable("a\x1b[2J\u009bb\r\n\t\u00a3\x7f"), "a\uFFFD[2J\uFFFDb\n\t\u00a3\uFFFD");
  EXPECT_EQ(client::printable("\xC2\r\x9B"), "\uFFFD");
  EXPECT_EQ(client::printable_line("a\nb\tc"), "a b c");
  for (const char* bidi : {"\xE2\x80\xAA", "\xE2\x80\xAE", "\xE2\x81\xA6", "\xE2\x81\xA9", "\xE2\x80\r\xAE"})
    EXPECT_EQ(client::printable(std::string("a") + bidi + "b"), "a\uFFFDb");
  EXPECT_EQ(client::printable("\u05D0\u2026\u202F\u2070\xE2\x80"), "\u05D0\u2026\u202F\u2070\xE2\x80");
}

TEST(Hub, TellsIdsFromPaths) {
  for (const char* id : {"owner/name", "own-er/na_me.1:Q4_K_M"}) EXPECT_TRUE(client::is_hub_id(id)) << id;
  for (const char* path : {"", "name", "./name", "../name", "/name", "a/b/c", "a/", "a/b:", "a/b:c:d", "a b/c"}) {
    EXPECT_FALSE(client::is_hub_id(path)) << path;
  }
}

TEST(Hub, ChoosesOneGgufWithAllItsShards) {
  const Strings files = {"m-BF16.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf", "big/m.Q8_0-00002-of-00002.gguf",
                         "big/m.Q8_0-00001-of-00002.gguf"};
  EXPECT_EQ(chosen(files, ""), Strings{"m-Q4_K_M.gguf"});
  EXPECT_EQ(chosen(files, "q8_0"), (Strings{files[4], files[3]}));
  EXPECT_EQ(chosen(files, "F16"), Strings());
  EXPECT_EQ(chosen(files, "Q4_K"), Strings());
}

TEST(Statistics, InterpolatesPercentiles) {
  EXPECT_EQ(bench::median({4, 1, 3, 2}), 2.5);
  EXPECT_EQ(bench::percentile({4, 1, 3, 2}, 1), 4);
  EXPECT_EQ(bench::percentile({7}, 0.95), 7);
  EXPECT_EQ(bench::median({}), std::nullopt);
  EXPECT_EQ(bench::ratio(1, 0), std::nullopt);
}

TEST(Statistics, WeighsSlowdownByTime) { EXPECT_NEAR(bench::slowdown_ppm({{10, 20}, {80, 80}}), 100'000, 1e-6); }

TEST(Statistics, IntervalCoversTheDifferenceBetweenPairs) {
  bench::Random random(std::random_device{}());
  const bench::Interval interval =
      bench::interval_of([](const bench::PairedTurns& turns) { return bench::slowdown_ppm(turns); },
                         {bench::PairedTurns(50, {95, 100}), bench::PairedTurns(50, {85, 100})}, random);
  EXPECT_NEAR(interval.low.value_or(0), 50'000, 1);
  EXPECT_NEAR(interval.high.value_or(0), 150'000, 1);
}

TEST(Trace, ReadsAFileAsASpreadsheetSavesIt) {
  const auto rows = trace_of(
      "\xEF\xBB\xBFgeneratedtokens,Timestamp,\"CONTEXTTOKENS\"\r\n"
      "9,2024-01-01 00:00:01.25,300\r\n,,\r\n"
      "5,2023-12-31T23:59:59.75Z,20\r\n");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].prompt_tokens, 20);
  EXPECT_EQ(rows[0].arrival, Seconds(0));
  EXPECT_EQ(rows[1].reply_tokens, 9);
  EXPECT_EQ(rows[1].arrival, Seconds(1.5));
}

TEST(Trace, TakesATitleSemicolonsAndQuotedCells) {
  const auto rows = trace_of("My trace\n\n\"Note\";TIMESTAMP;ContextTokens;GeneratedTokens\n\"a;1;2\";7;30.0;4\n");
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(std::pair(rows[0].prompt_tokens, rows[0].reply_tokens), std::pair(30, 4));
}

TEST(Trace, KeepsTheFilesOrderWithinOneMoment) {
  std::string text = "TIMESTAMP,ContextTokens,GeneratedTokens\n";
  for (int i = 0; i < 100; ++i) text += fmt::format("{},{},1\n", i % 2, i);
  const auto rows = trace_of(text);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(rows.at(i).prompt_tokens, i % 50 * 2 + i / 50);
}

TEST(Trace, NamesWhatIsWrong) {
  EXPECT_EQ(trace_refusal("TIMESTAMP,ContextTokens,GeneratedTokens\n0,1,2\n\n1.5,many,2\n"),
            "t.csv, line 4: ContextTokens must be a count, not 'many'.");
  EXPECT_EQ(
      trace_refusal("TIMESTAMP,ContextTokens\n"),
      "t.csv has no header with the columns TIMESTAMP, ContextTokens, GeneratedTokens. It must be CSV, in UTF-8.");
  EXPECT_EQ(trace_refusal("TIMESTAMP,ContextTokens,GeneratedTokens\n"), "t.csv has no rows.");
}

}  // namespace
}  // namespace giveway::cli
