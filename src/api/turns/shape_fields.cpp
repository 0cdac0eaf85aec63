#include "api/turns/shape_fields.h"

#include "base/error.h"

namespace giveway::api {
namespace {

using chat::ToolChoice;

Fields unwrapped(const Fields& object) {
  const std::string type = object.required_string("type");
  return object.has(type) ? object.object(type) : object;
}

ToolChoice choice_named(const Fields& holder, std::string_view key) {
  const std::string name = holder.one_of(key, {"none", "auto", "required"}).value_or("auto");
  return name == "none" ? ToolChoice::kNone : name == "auto" ? ToolChoice::kAuto : ToolChoice::kRequired;
}

Json read_schema(const Fields& holder, std::string_view key) {
  const Fields schema = holder.object(key);
  return schema.json().is_null() ? Json({{"type", "object"}}) : schema.json();
}

}  // namespace

void read_tool_choice(const Fields& body, chat::ReplyShape& shape) {
  shape.parallel_calls = body.boolean("parallel_tool_calls").value_or(true);
  if (const Json* given = body.find("tool_choice"); !given || given->is_string()) {
    shape.choice = choice_named(body, "tool_choice");
    return;
  }
  const Fields choice = body.object("tool_choice");
  if (choice.one_of("type", {"function", "custom", "allowed_tools"}) != "allowed_tools") {
    shape.choice = ToolChoice::kRequired;
    shape.only = {chat::qualified_name(unwrapped(choice))};
    shape.parallel_calls = false;
    return;
  }
  const Fields allowed = unwrapped(choice);
  for (const Fields& tool : allowed.objects("tools")) {
    if (unwrapped(tool).has("name")) shape.only.push_back(chat::qualified_name(unwrapped(tool)));
  }
  shape.choice = shape.only.empty() ? ToolChoice::kNone : choice_named(allowed, "mode");
}

void check_tool_choice(const Fields& body, const std::vector<chat::Tool>& tools, const chat::ReplyShape& shape) {
  for (const std::string& name : shape.only) {
    if (!chat::find_tool(tools, name))
      body.reject("tool_choice", fmt::format("names '{}', which is not among the tools", name));
  }
  if (shape.choice == ToolChoice::kRequired && tools.empty())
    body.reject("tool_choice", "requires a call, and there is no tool that this server can call");
}

void read_format(const Fields& format, chat::ReplyShape& shape) {
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"}).value_or("text");
  if (type == "text") return;
  const Fields holder = unwrapped(format);
  if (type == "json_schema" && !holder.has("schema")) holder.reject("schema", "is required");
  shape.schema = read_schema(holder, "schema");
}

void read_answer_shape(const Fields& body, chat::ReplyShape& shape) {
  read_format(body.object("response_format"), shape);
  if (body.has("json_schema")) shape.schema = read_schema(body, "json_schema");
  if (const std::string gbnf = body.string("grammar").value_or(""); !gbnf.empty()) shape.gbnf = gbnf;
  if (shape.schema && shape.gbnf) body.reject("grammar", "cannot be used with a JSON schema. Send one of them");
}

}  // namespace giveway::api
