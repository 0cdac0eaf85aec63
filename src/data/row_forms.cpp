#include "data/row_forms.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::data {
namespace {

using chat::Conversation;
using chat::Message;

/// A number counts as its text, since spreadsheets and scripts write an answer such as 42 that way.
std::string required_text(const Fields& row, std::string_view key) {
  const Json* value = row.find(key);
  return value && value->is_number() ? value->dump() : row.required_string(key);
}

std::string optional_text(const Fields& row, std::string_view key) {
  return row.has(key) ? required_text(row, key) : "";
}

/// A field that is one turn's text, or a list of messages.
void append_turns(const Fields& row, std::string_view key, const char* role, std::vector<Message>& messages) {
  const Json* value = row.find(key);
  if (!value || !value->is_array()) return messages.push_back({role, required_text(row, key)});
  std::ranges::move(chat::read_messages(row, key), std::back_inserter(messages));
}

/// With the row's `system` and `tools`. ShareGPT keeps the tools as JSON in a string.
Conversation opening(const Fields& row) {
  Conversation conversation{.variables = row.object("chat_template_kwargs").json()};
  if (const std::string system = optional_text(row, "system"); !system.empty())
    conversation.messages.push_back({"system", system});
  if (const Json* tools = row.find("tools"); tools && !(tools->is_string() && tools->get<std::string>().empty())) {
    const Json list = tools->is_string() ? parse_json(tools->get<std::string>(), "'tools'") : *tools;
    if (!list.is_array()) row.reject("tools", "must be an array");
    conversation.tools = chat::read_tools(list, "tools");
  }
  return conversation;
}

Message sharegpt_turn(const Fields& turn) {
  static const std::map<std::string, std::string> roles = {
      {"human", "user"},    {"user", "user"}, {"gpt", "assistant"},    {"assistant", "assistant"},
      {"system", "system"}, {"tool", "tool"}, {"observation", "tool"}, {"function_call", "assistant"}};
  const std::string from = to_lower(turn.required_string("from"));
  if (!roles.contains(from))
    turn.reject("from", fmt::format("is '{}', but must be human, gpt, system, function_call or observation", from));
  Message message{roles.at(from), optional_text(turn, "value")};
  if (from == "function_call") {
    const Json calls = parse_json(std::exchange(message.content, {}), "'" + turn.path("value") + "'");
    const Json list = calls.is_array() ? calls : Json::array({calls});
    for (const Fields& call : objects_of(list, turn.path("value"))) message.add_call("", call);
  }
  message.trained = chat::read_trained(turn);
  return message;
}

Conversation from_turns(const Fields& row, std::string_view key) {
  Conversation conversation = opening(row);
  const Json* turns = row.array(key);
  if (!turns || turns->empty() || !turns->front().contains("from")) {
    std::ranges::move(chat::read_messages(row, key), std::back_inserter(conversation.messages));
    return conversation;
  }
  for (const Fields& turn : row.objects(key, chat::kMostMessages)) conversation.messages.push_back(sharegpt_turn(turn));
  return conversation;
}

void make_context(std::span<Message> messages) {
  for (Message& message : messages) message.trained = false;
}

void append_history(const Fields& row, std::vector<Message>& messages) {
  const Json* history = row.array("history");
  for (const Json& exchange : history ? *history : Json::array()) {
    if (!exchange.is_array() || exchange.size() != 2 || !exchange[0].is_string() || !exchange[1].is_string()) {
      row.reject("history", "must be an array of pairs of strings");
    }
    messages.push_back({"user", exchange[0].get<std::string>()});
    messages.push_back({"assistant", exchange[1].get<std::string>()});
  }
}

/// The row's `input` and `context`, each after a blank line, to follow the question under `key`.
std::string material(const Fields& row, std::string_view key) {
  std::string text;
  for (const char* other : {"input", "context"}) {
    if (const std::string more = other == key ? "" : optional_text(row, other); !trim(more).empty())
      text += "\n\n" + more;
  }
  return text;
}

void append_question(const Fields& row, std::string_view key, std::vector<Message>& messages) {
  append_history(row, messages);
  const std::size_t first = messages.size();
  append_turns(row, key, "user", messages);
  make_context(std::span(messages).subspan(first));
  messages.back().content += material(row, key);
}

Conversation from_exchange(const Fields& row, std::string_view question, std::string_view answer) {
  Conversation conversation = opening(row);
  append_question(row, question, conversation.messages);
  append_turns(row, answer, "assistant", conversation.messages);
  return conversation;
}

Pair pair_of(const Fields& row, const Conversation& before, std::string_view preferred, std::string_view other) {
  const auto side = [&](std::string_view key) {
    Conversation conversation = before;
    std::vector<Message> turns;
    append_turns(row, key, "assistant", turns);
    if (turns.back().role != "assistant") row.reject(key, "must end with an assistant's message");
    // Some sets repeat the prompt in both answers.
    if (turns.front().role != "assistant")
      std::erase_if(conversation.messages, [](const Message& message) { return message.role != "system"; });
    std::ranges::move(turns, std::back_inserter(conversation.messages));
    if (conversation.messages.size() == 1) row.reject("prompt", "is required");
    make_context(std::span(conversation.messages).first(conversation.messages.size() - 1));
    return conversation;
  };
  return {side(preferred), side(other)};
}

Pair from_chosen(const Fields& row) {
  Conversation before = opening(row);
  constexpr std::array kPromptKeys = {"prompt", "messages", "question", "instruction", "input"};
  const auto* const key = std::ranges::find_if(kPromptKeys, [&](const char* name) { return row.has(name); });
  if (key != kPromptKeys.end()) append_question(row, *key, before.messages);
  return pair_of(row, before, "chosen", "rejected");
}

enum class Kind : std::uint8_t { kOpenAiPair, kChosen, kTurns, kAlpaca, kExchange, kText };

struct Form {
  Kind kind;
  const char* first;
  const char* second;
};

/// The first that a row has the keys for is its form.
constexpr std::array<Form, 13> kForms = {{
    {Kind::kOpenAiPair, "preferred_output", "non_preferred_output"},
    {Kind::kChosen, "chosen", "rejected"},
    {Kind::kTurns, "messages", "messages"},
    {Kind::kTurns, "conversations", "conversations"},
    {Kind::kAlpaca, "instruction", "output"},
    {Kind::kAlpaca, "instruction", "response"},
    {Kind::kExchange, "prompt", "completion"},
    {Kind::kExchange, "prompt", "response"},
    {Kind::kExchange, "prompt", "output"},
    {Kind::kExchange, "question", "answer"},
    {Kind::kExchange, "question", "output"},
    {Kind::kExchange, "input", "output"},
    {Kind::kText, "text", "text"},
}};

const Form* whole_form(const Fields& row) {
  const auto* const found =
      std::ranges::find_if(kForms, [&](const Form& form) { return row.has(form.first) && row.has(form.second); });
  return found == kForms.end() ? nullptr : found;
}

}  // namespace

bool names_a_form(const Json& row) { return whole_form(Fields(row)) != nullptr; }

Row read_row(const Json& json, bool chats) {
  if (!json.is_object()) refuse("Each row must be a JSON object.");
  const Fields row(json);
  const Form* form = whole_form(row);
  if (!form) {
    for (const Form& part : kForms) {
      if (json.contains(part.first) || json.contains(part.second))
        row.reject(row.has(part.first) ? part.second : part.first, "is missing or null");
    }
    refuse("{}", kKnownForms);
  }
  switch (form->kind) {
    case Kind::kOpenAiPair:
      return pair_of(row, chat::read_conversation(row.object("input")), form->first, form->second);
    case Kind::kChosen:
      return from_chosen(row);
    case Kind::kTurns:
      return from_turns(row, form->first);
    case Kind::kAlpaca:
    case Kind::kExchange:
      if (chats || form->kind == Kind::kAlpaca) return from_exchange(row, form->first, form->second);
      return Plain{required_text(row, form->first) + material(row, form->first), required_text(row, form->second)};
    case Kind::kText:
      break;
  }
  return Plain{"", required_text(row, "text")};
}

}  // namespace giveway::data
