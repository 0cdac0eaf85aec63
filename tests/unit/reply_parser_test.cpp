#include "chat/reply_parser.h"

#include <gtest/gtest.h>

#include <random>

namespace giveway::chat {

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): GoogleTest looks for this name.
void PrintTo(const Part& part, std::ostream* out) { *out << static_cast<int>(part.kind) << ':' << to_text(part.text); }

namespace {

using enum CallFormat;
using enum Part::Kind;

ReplyShape shape_of(CallFormat format, Thinking thinking = Thinking::kOff) {
  const Json tools = Json::parse(R"([
    {"name": "f", "parameters": {"properties": {"s": {"type": "string"}, "n": {"type": "integer"}, "b": {},
      "z": {"type": ["string", "null"]}, "y": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}},
    {"type": "custom", "custom": {"name": "patch"}}])");
  return {.tools = read_tools(tools, "tools"), .format = format, .thinking = thinking};
}

/// `cut` gives the length of each next piece.
Parts parse(const ReplyShape& shape, std::string_view text, const std::function<std::size_t()>& cut) {
  ReplyParser parser(std::make_shared<ReplyShape>(shape));
  Parts parts;
  const auto join = [&](const Parts& more) {
    for (const Part& part : more) append(parts, part.kind, part.text);
  };
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, cut());
    join(parser.add(piece));
    text.remove_prefix(piece.size());
  }
  join(parser.finish());
  return parts;
}

Parts parse(const ReplyShape& shape, std::string_view text) {
  return parse(shape, text, [] { return std::string::npos; });
}

TEST(ReplyParser, JsonInTags) {
  EXPECT_EQ(parse(shape_of(kTagged), R"(Sure.
<tool_call>
{"name": "f", "arguments": {"s": "} </tool_call> \""}}
</tool_call>
<tool_call>{"arguments": {"n": 1}, "name": "f"}</tool_call>
<tool_call>{"name": "f"}</tool_call>
)"),
            (Parts{{kText, "Sure."},
                   {kCall, "f"},
                   {kArguments, R"({"s": "} </tool_call> \""})"},
                   {kCall, "f"},
                   {kArguments, R"({"n": 1})"},
                   {kCall, "f"},
                   {kArguments, "{}"}}));
}

TEST(ReplyParser, XmlValuesTakeTheirSchemasTypes) {
  EXPECT_EQ(
      parse(shape_of(kXml),
            "<tool_call>\n<function=f>\n<parameter=s>\n12\n \"é\" <b>\n</parameter>\n<parameter=n>\n12\n</parameter>\n"
            "<parameter=b>\nTrue\n</parameter>\n</function>\n</tool_call>"),
      (Parts{{kCall, "f"}, {kArguments, R"({"s": "12\n \"é\" <b>", "n": 12, "b": true})"}}));
  EXPECT_EQ(parse(shape_of(kXml),
                  "<tool_call>\n<function=f>\n<parameter=z>\n12\n</parameter>\n<parameter=y>\nnull\n</parameter>\n"
                  "</function>\n</tool_call>"),
            (Parts{{kCall, "f"}, {kArguments, R"({"z": "12", "y": null})"}}));
}

TEST(ReplyParser, Llama3CallsOnlyToolsThatItHas) {
  const Parts call = {{kCall, "f"}, {kArguments, R"({"n": 1})"}};
  EXPECT_EQ(parse(shape_of(kBareJson), R"({"name": "f", "parameters": {"n": 1}})"), call);
  EXPECT_EQ(parse(shape_of(kBareJson), R"(<|python_tag|>{"type": "function", "name": "f", "parameters": {"n": 1}})"),
            call);
  for (const char* answer : {R"({"name": "Ada", "age": 36})", R"({"age": 36})"}) {
    EXPECT_EQ(parse(shape_of(kBareJson), answer), (Parts{{kText, answer}}));
  }
}

TEST(ReplyParser, BothOfMistralsFormats) {
  const Parts calls = {{kCall, "f"}, {kArguments, R"({"n": 1})"}, {kCall, "f"}, {kArguments, "{}"}};
  EXPECT_EQ(parse(shape_of(kMistralList),
                  R"([TOOL_CALLS] [{"name": "f", "arguments": {"n": 1}, "id": "a"}, {"name": "f", "arguments": {}}])"),
            calls);
  EXPECT_EQ(parse(shape_of(kMistralNamed), R"([TOOL_CALLS]f[CALL_ID]a[ARGS]{"n": 1}[TOOL_CALLS]f[ARGS]{})"), calls);
}

TEST(ReplyParser, AFreeformToolGetsPlainText) {
  EXPECT_EQ(parse(shape_of(kTagged), R"(<tool_call>{"name": "patch", "arguments": {"input": "a\nb"}}</tool_call>)"),
            (Parts{{kFreeformCall, "patch"}, {kArguments, "a\nb"}}));
}

TEST(ReplyParser, WhatOnlyBeganLikeACallStaysText) {
  for (const char* text : {"Write <tool_call> and then JSON. ", " a <tool_", "<tool_call>{\"na"}) {
    EXPECT_EQ(parse(shape_of(kTagged), text), (Parts{{kText, text}}));
  }
}

TEST(ReplyParser, ACallCutShortKeepsWhatCame) {
  EXPECT_EQ(parse(shape_of(kTagged), R"(<tool_call>{"name": "f", "arguments": {"s": "a)"),
            (Parts{{kCall, "f"}, {kArguments, R"({"s": "a)"}}));
}

TEST(ReplyParser, AThoughtIsSplitFromTheAnswerAndCallsNothing) {
  const Parts wanted = {{kThought, R"(Or <tool_call>{"name": "f"})"}, {kText, "No."}};
  const std::string rest = "\nOr <tool_call>{\"name\": \"f\"}\n</think>\n\nNo.";
  EXPECT_EQ(parse(shape_of(kTagged, Thinking::kMayBegin), "<think>" + rest), wanted);
  EXPECT_EQ(parse(shape_of(kTagged, Thinking::kBegun), rest), wanted);
  EXPECT_EQ(parse(shape_of(kTagged, Thinking::kMayBegin), "<th> <think>"), (Parts{{kText, "<th> <think>"}}));
}

TEST(ReplyParser, WithoutToolsEveryByteIsKept) {
  const char* text = " \n<think> <tool_call>{\"name\": \"f\"}\n";
  EXPECT_EQ(parse({}, text), (Parts{{kText, text}}));
}

TEST(ReplyParser, HowTheTextIsCutDoesNotMatter) {
  const std::vector<std::string> fragments = {"<think>",
                                              "</think>",
                                              "<tool_call>",
                                              "</tool_call>",
                                              "<|python_tag|>",
                                              "[TOOL_CALLS]",
                                              "f[ARGS]",
                                              "<function=f>",
                                              "<function=patch>",
                                              "</function>",
                                              "<parameter=s>",
                                              "<parameter=n>",
                                              "</parameter>",
                                              R"({"name": "f")",
                                              R"({"name": "patch")",
                                              R"(, "arguments": {)",
                                              R"("input": "x")",
                                              "{",
                                              "}",
                                              "[",
                                              "]",
                                              ",",
                                              "\"",
                                              "\\",
                                              "\n",
                                              " ",
                                              "<",
                                              "é",
                                              "1",
                                              R"(<tool_call>{"name": "f", "arguments": {)",
                                              "<tool_call><function=f><parameter=s>"};
  std::mt19937 random(1);  // NOLINT(cert-msc*, bugprone-random-generator-seed): a failure must repeat.
  int calls = 0;
  for (int round = 0; round < 20'000; ++round) {
    const ReplyShape shape = shape_of(static_cast<CallFormat>(round % 6), static_cast<Thinking>(random() % 3));
    std::string text;
    for (auto count = random() % 16; count > 0; --count) text += fragments[random() % fragments.size()];
    const Parts whole = parse(shape, text);
    ASSERT_EQ(parse(shape, text, [&] { return 1 + random() % 7; }), whole) << text;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      ASSERT_TRUE(whole[i].kind != kArguments || (i > 0 && whole[i - 1].begins_call())) << text;
      calls += whole[i].begins_call() ? 1 : 0;
    }
  }
  EXPECT_GT(calls, 1000);
}

}  // namespace
}  // namespace giveway::chat
