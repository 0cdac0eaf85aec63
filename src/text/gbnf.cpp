#include "text/gbnf.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "base/error.h"
#include "text/grammar.h"

namespace giveway::text {
namespace {

constexpr int kDeepest = 200;

struct Node {
  enum class Kind : std::uint8_t { kPattern, kReference, kGroup, kRepeat };

  Kind kind;
  std::string text;  ///< A regular expression, a rule's name, what joins the items, or a repeat's operator.
  std::vector<Node> items;
};

using Rules = std::map<std::string, Node>;

class Parser {
 public:
  explicit Parser(std::string_view text) : whole_(text), rest_(text) {}

  Rules rules() {
    Rules rules;
    for (skip(); !rest_.empty();) {
      const std::string name = take_name();
      if (name.empty() || !take("::=")) reject("a rule, as name ::= ...");
      rules.insert_or_assign(name, alternatives(0));
    }
    return rules;
  }

 private:
  [[noreturn]] void reject(std::string_view wanted) const {
    refuse("'grammar' is not GBNF: line {} should have {}.", 1 + std::count(whole_.begin(), rest_.begin(), '\n'),
           wanted);
  }

  std::string_view advance(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip() {
    for (advance(rest_.find_first_not_of(" \t\r\n")); rest_.starts_with('#');
         advance(rest_.find_first_not_of(" \t\r\n"))) {
      advance(rest_.find('\n'));
    }
  }

  bool take(std::string_view symbol) {
    if (!rest_.starts_with(symbol)) return false;
    advance(symbol.size());
    skip();
    return true;
  }

  std::string take_name() {
    const auto in_name = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; };
    std::string name(advance(std::ranges::find_if_not(rest_, in_name) - rest_.begin()));
    skip();
    return name;
  }

  bool at_end_of_sequence() const {
    Parser ahead = *this;
    return rest_.empty() || rest_[0] == '|' || rest_[0] == ')' || (!ahead.take_name().empty() && ahead.take("::="));
  }

  Node alternatives(int depth) {
    Node choice{Node::Kind::kGroup, " | "};
    do {
      Node& sequence = choice.items.emplace_back(Node{Node::Kind::kGroup, " "});
      while (!at_end_of_sequence()) sequence.items.push_back(repeated(depth));
    } while (take("|"));
    return choice;
  }

  Node repeated(int depth) {
    if (depth > kDeepest) reject("less nesting");
    Node node = atom(depth);
    while (!rest_.empty() && std::string_view("*+?{").find(rest_[0]) != std::string_view::npos) {
      std::string count(advance(rest_[0] == '{' ? rest_.find_first_not_of("0123456789, ", 1) + 1 : 1));
      if (count.empty() || (count[0] == '{' && count.back() != '}') || ++depth > kDeepest) reject("a count, as {2,5}");
      std::erase(count, ' ');
      skip();
      Node repeat{Node::Kind::kRepeat, count};
      repeat.items.push_back(std::move(node));  // A braced list would copy the whole tree.
      node = std::move(repeat);
    }
    return node;
  }

  Node atom(int depth) {
    if (take(".")) return {Node::Kind::kPattern, "(?s:.)"};
    if (take("(")) {
      Node inner = alternatives(depth + 1);
      if (!take(")")) reject("a closing bracket");
      return inner;
    }
    if (rest_[0] != '"' && rest_[0] != '[') {
      const std::string name = take_name();
      if (name.empty()) reject("a name, a string, a class of characters or a bracket");
      return {Node::Kind::kReference, name};
    }
    const bool is_class = advance(1) == "[";
    const std::string_view closer = is_class ? "]" : "\"";
    std::string pattern(is_class && rest_.starts_with('^') ? advance(1) : "");
    for (bool may_span = false; !take(closer);) {
      const bool spans = is_class && may_span && rest_.starts_with('-') && !rest_.starts_with("-]");
      if (spans) pattern += advance(1);
      pattern += character();
      may_span = !spans;
    }
    return {Node::Kind::kPattern, is_class ? "[" + pattern + "]" : pattern};
  }

  /// In a form that means only itself in a regular expression.
  std::string character() {
    if (rest_.empty()) reject("a closing quote or bracket");
    unsigned char c = advance(1)[0];
    if (c == '\\' && !rest_.empty()) {
      c = advance(1)[0];
      if (c == 'n' || c == 'r' || c == 't') return {'\\', static_cast<char>(c)};
      if (const std::size_t count = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0) {
        const std::string_view digits = advance(count);
        if (!std::ranges::all_of(digits, [](unsigned char d) { return std::isxdigit(d); }))
          reject("hexadecimal digits");
        return fmt::format("\\x{{{}}}", digits);
      }
    }
    if (c < 0x80 && !std::isalnum(c)) return fmt::format("\\x{:02x}", c);
    std::string bytes(1, static_cast<char>(c));
    while (!rest_.empty() && (rest_[0] & 0xC0) == 0x80) bytes += advance(1);
    return bytes;
  }

  std::string_view whole_;
  std::string_view rest_;
};

class Writer {
 public:
  explicit Writer(Rules rules) : rules_(std::move(rules)) {}

  std::string lark(std::string_view rule) {
    const std::string root = write({Node::Kind::kReference, "root"}, 0).text;
    return fmt::format("{}: {}\n{}", rule, root, definitions_);
  }

 private:
  struct Written {
    std::string text;
    bool regular;
  };

  /// Lark tells a lexeme from a rule by its capitals.
  Written define(const Written& body, const std::string& number) {
    const std::string name = (body.regular ? "G" : "g") + number;
    definitions_ += fmt::format("{}: {}\n", name, body.text);
    return {name, body.regular};
  }

  Written reference(const std::string& name, int depth) {
    if (!rules_.contains(name)) refuse("'grammar' has no rule '{}'.", name);
    const std::string number = std::to_string(named_.size());
    // A rule that meets itself while it is written finds this entry, and so is not regular.
    const auto [entry, first] = named_.try_emplace(name, Written{"g" + number, false});
    if (first) entry->second = define(write(rules_.at(name), depth), number);
    return entry->second;
  }

  Written write(const Node& node, int depth) {
    if (++depth > 4 * kDeepest) refuse("'grammar' nests its rules too deeply.");
    if (node.kind == Node::Kind::kReference) return reference(node.text, depth);
    if (node.kind == Node::Kind::kPattern && !node.text.empty()) return {"/" + node.text + "/", true};
    if (node.items.empty()) return {lark_literal(""), true};
    std::vector<Written> items;
    items.reserve(node.items.size());
    for (const Node& item : node.items) items.push_back(write(item, depth));
    Written whole{"", std::ranges::all_of(items, &Written::regular)};
    for (const Written& item : items) {
      const bool hoisted = item.regular && !whole.regular && item.text.starts_with('(');
      whole.text += whole.text.empty() ? "" : node.text;
      whole.text += hoisted ? define(item, "_" + std::to_string(definitions_.size())).text : item.text;
    }
    if (node.kind == Node::Kind::kRepeat) whole.text += node.text;
    if (node.kind == Node::Kind::kRepeat || items.size() > 1) whole.text = "(" + whole.text + ")";
    return whole;
  }

  Rules rules_;
  std::map<std::string, Written> named_;
  std::string definitions_;
};

}  // namespace

std::string gbnf_to_lark(std::string_view gbnf, std::string_view rule) {
  if (gbnf.size() > kLargestGrammar) refuse("'grammar' is larger than {} KiB.", kLargestGrammar >> 10);
  return Writer(Parser(gbnf).rules()).lark(rule);
}

}  // namespace giveway::text
