#include "data/normalized.h"

#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "data/form.h"
#include "data/row_messages.h"

namespace giveway::data {
namespace {

std::optional<Json> messages_in(std::string_view text) {
  if (text.find("\"role\"") == std::string_view::npos && text.find("\"from\"") == std::string_view::npos)
    return std::nullopt;
  try {
    Json value = parse_json(text, "The text");
    return holds_messages(value) ? std::optional<Json>(std::in_place, std::move(value)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // It is text.
  }
}

/// An answer may be a whole dialogue that the model is to write as JSON.
bool starts_with_answer(const Json& messages) {
  const Json& first = messages.is_array() ? messages.front() : messages;
  const Json& role = first.contains("role") ? first["role"] : first["from"];
  return role == "assistant" || role == "gpt";
}

/// Nothing if the text is to stay text.
std::optional<Json> parsed(const std::string& key, std::string_view text, const Json& row, const Columns& columns) {
  if (!text.starts_with('[') && !text.starts_with('{')) return std::nullopt;
  if (!columns.chosen() && text.starts_with('[') && (key == "messages" || key == "conversations" || key == "history")) {
    refuse_python_messages(text, key);
    return std::optional<Json>(std::in_place, parse_json(text, "'" + key + "'"));
  }
  std::optional<Json> messages = messages_in(text);
  if (!messages || !names_a_form(row, columns)) return std::nullopt;
  const Form form = form_of(row, columns);
  if (form.kind == Form::Kind::kText) return std::nullopt;
  const bool is_exchange = form.kind == Form::Kind::kExchange || form.kind == Form::Kind::kAlpaca;
  if (is_exchange && to_lower(form.second) == key && !starts_with_answer(*messages)) return std::nullopt;
  return messages;
}

}  // namespace

std::optional<Json> normalized(const Json& row, const Columns& columns) {
  const auto& members = row.get_ref<const Json::object_t&>();
  const auto is_normal = [](const auto& member) {
    const bool may_be_list = member.second.is_string() &&
                             trim(member.second.template get_ref<const std::string&>()).find_first_of("[{") == 0;
    return !may_be_list && member.first == to_lower(member.first);
  };
  if (std::ranges::all_of(members, is_normal)) return std::nullopt;

  std::set<std::string> taken;
  for (const auto& member : members) taken.insert(member.first);
  std::optional<Json> result(std::in_place, Json::object());
  for (const auto& [key, value] : members) {
    const std::string name = taken.insert(to_lower(key)).second ? to_lower(key) : key;
    std::optional<Json> list;
    if (value.is_string()) list = parsed(name, trim(value.get_ref<const std::string&>()), row, columns);
    result->get_ref<Json::object_t&>().emplace_back(name, list ? std::move(*list) : Json(value));
  }
  return result;
}

}  // namespace giveway::data
