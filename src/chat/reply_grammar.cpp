#include "chat/reply_grammar.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "chat/call_reader.h"
#include "text/gbnf.h"
#include "text/grammar.h"

namespace giveway::chat {
namespace {

using enum CallFormat;
using Strings = std::vector<std::string>;
using text::lark_json, text::lark_literal;

std::string one_of(const Strings& options) { return fmt::format("({})", fmt::join(options, " | ")); }

class Writer {
 public:
  Writer(const ReplyShape& shape, const text::Tokenizer& tokenizer) : shape_(shape), tokenizer_(tokenizer) {}

  std::string lark() {
    const std::string answer = answer_or_calls();
    const std::string thought = thinking();
    return fmt::format("start: {}{} {}\nTEXT: /(?s:.*)/\n{}", shape_.starts_with_space ? "\" \"? " : "", thought,
                       answer, rules_);
  }

 private:
  std::string rule(const std::string& body, std::string_view options = "") {
    const std::string name = fmt::format("r{}", rules_.size());
    rules_ += fmt::format("{}{}: {}\n", name, options, body);
    return name;
  }

  /// The generic format is plain text even where the vocabulary has its tags.
  std::optional<Token> control(std::string_view marker) const {
    const bool plain = shape_.format == kGeneric && (marker == kCallTag || marker == kCallEndTag);
    return plain ? std::nullopt : tokenizer_.control_token(marker);
  }

  std::string spelled(std::string_view marker) const {
    const std::optional<Token> token = control(marker);
    return token ? fmt::format("<[{}]>", *token) : lark_literal(marker);
  }

  /// Any text, and then the marker.
  std::string through(std::string_view marker) {
    return control(marker) ? "TEXT " + spelled(marker) : rule("TEXT " + lark_literal(marker), "[lazy]");
  }

  std::string thinking() {
    if (shape_.thinking == Thinking::kOff) return "";
    if (shape_.thinking == Thinking::kBegun) return through(kThinkEndTag) + R"( "\n\n")";
    if (control(kThinkTag)) return fmt::format(R"(({} {} "\n\n")?)", spelled(kThinkTag), through(kThinkEndTag));
    // One lexeme, or an answer of free text would swallow the tag.
    return fmt::format(R"(({} "\n\n")?)", rule(spelled(kThinkTag) + " TEXT " + lark_literal(kThinkEndTag), "[lazy]"));
  }

  std::string answer_or_calls() {
    const std::string_view opener = opener_of(shape_.format);
    const bool bare = shape_.format == kBareJson;
    if (shape_.may_call() && shape_.choice == ToolChoice::kRequired)
      return (bare ? "" : spelled(opener) + " ") + calls();
    if (shape_.schema || shape_.gbnf) {
      if (!shape_.schema) rules_ += text::gbnf_to_lark(shape_.gbnf.value_or(""), "answer");
      const std::string answer = shape_.schema ? rule(lark_json(*shape_.schema)) : "answer";
      return shape_.may_call() ? one_of({answer, (bare ? "" : spelled(opener) + " ") + calls()}) : answer;
    }
    rules_ +=
        bare ? "PROSE: /\\s*[^{\\s](?s:.*)/\n" : fmt::format("PROSE: TEXT & ~(TEXT {} TEXT)\n", lark_literal(opener));
    if (!shape_.may_call()) return "PROSE";
    const std::string before = bare ? "" : through(opener);
    return one_of({bare ? "PROSE" : "TEXT", before + " " + calls()});
  }

  /// From after the first opener.
  std::string calls() {
    Strings each;
    for (const Tool& tool : shape_.tools) {
      if (shape_.only.empty() || std::ranges::count(shape_.only, tool.name) > 0) each.push_back(call_of(tool));
    }
    std::string call = rule(one_of(each));
    const auto several = [&](const std::string& first, const std::string& between) {
      return shape_.may_call_again() ? fmt::format("{0} ({1} {0})*", first, between) : first;
    };
    if (shape_.format == kBareJson) return call;
    if (shape_.format == kMistralNamed) return several(call, spelled(kMistralCalls));
    if (shape_.format == kMistralList) return R"((" [" | "[") )" + several(call, R"(", ")") + R"( "]")";
    return several(call + " " + spelled(kCallEndTag), R"("\n" )" + spelled(kCallTag));
  }

  std::string call_of(const Tool& tool) {
    if (shape_.format == kXml) {
      return fmt::format(R"({} {} "</function>\n")", lark_literal("\n<function=" + tool.name + ">\n"),
                         parameters_of(tool));
    }
    Json schema = tool.parameters;
    schema.emplace("type", "object");
    // A model would otherwise make up parameters, which no tool expects.
    if (schema.contains("properties")) schema.emplace("additionalProperties", false);
    const std::string arguments = rule(lark_json(std::move(schema), !tool.strict));
    if (shape_.format == kMistralNamed)
      return fmt::format("{} {} {}", lark_literal(tool.name), spelled(kMistralArguments), arguments);
    const std::string_view line = shape_.format == kGeneric || shape_.format == kTagged ? "\n" : "";
    const std::string head = fmt::format(R"({}{{"name": "{}", "{}": )", line, tool.name,
                                         shape_.format == kBareJson ? "parameters" : "arguments");
    return fmt::format("{} {} {}", lark_literal(head), arguments, lark_literal(fmt::format("}}{}", line)));
  }

  std::string parameters_of(const Tool& tool) {
    const Fields schema(tool.parameters, tool.name);
    const Json* required = schema.array("required");
    std::string sequence;
    for (const auto& [name, property] : schema.object("properties").json().items()) {
      // Each value repeats the schema's definitions, so this stops as soon as the grammar is sure to be refused.
      if (rules_.size() + sequence.size() > text::kLargestGrammar) break;
      const bool needed = required && std::find(required->begin(), required->end(), name) != required->end();
      sequence += fmt::format("({} {}){} ", lark_literal("<parameter=" + name + ">\n"), value_of(property, tool),
                              needed ? "" : "?");
    }
    return sequence;
  }

  /// With the tag that ends it.
  std::string value_of(Json schema, const Tool& tool) {
    constexpr std::string_view kEnd = "\n</parameter>\n";
    if (is_plain_string(schema)) return through("</parameter>") + R"( "\n")";
    if (schema.contains("enum") && schema["enum"].is_array() && schema.value("type", Json()) == "string") {
      Strings words;
      for (const Json& word : schema["enum"]) {
        if (word.is_string()) words.push_back(lark_literal(word.get<std::string>().append(kEnd)));
      }
      if (!words.empty()) return one_of(words);
    }
    for (const char* key : {"$defs", "definitions"}) {
      if (schema.is_object() && tool.parameters.contains(key)) schema.emplace(key, Json(tool.parameters[key]));
    }
    return rule(lark_json(std::move(schema), !tool.strict)) + " " + lark_literal(kEnd);
  }

  const ReplyShape& shape_;
  const text::Tokenizer& tokenizer_;
  std::string rules_;
};

}  // namespace

std::optional<std::string> reply_grammar(const ReplyShape& shape, const text::Tokenizer& tokenizer) {
  const bool limits_calls =
      shape.choice != ToolChoice::kAuto || !shape.only.empty() || std::ranges::any_of(shape.tools, &Tool::strict);
  if (!shape.schema && !shape.gbnf && (shape.tools.empty() || !limits_calls)) return std::nullopt;
  return Writer(shape, tokenizer).lark();
}

}  // namespace giveway::chat
