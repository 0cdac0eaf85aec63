#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"

namespace giveway::chat {

constexpr std::size_t kMostTools = 1024;
/// The only parameter of a tool that takes free text.
constexpr const char* kFreeformInput = "input";

struct Tool {
  std::string name;
  Json parameters;  ///< A JSON schema of an object.
  bool strict = false;
  /// OpenAI's custom tool. The model sees a function, and the client sees its one string.
  bool freeform = false;
  Json shown;  ///< What the template gets: a function in the form of OpenAI's chat completions.
};

/// A tool's `name` as the model sees it: after its `namespace` and a dot, if it has one.
std::string qualified_name(const Fields& holder);

/// `holder` has the name, description and strict, and the schema under `schema_key`.
Tool read_function(const Fields& holder, std::string_view schema_key = "parameters");
/// `holder` has the name, description and format.
Tool read_freeform(const Fields& holder);
/// An array in the form of OpenAI's chat completions, or of bare functions as data sets have them.
std::vector<Tool> read_tools(const Json& array, const std::string& path);

/// Null if there is none.
const Tool* find_tool(const std::vector<Tool>& tools, std::string_view name);

/// Templates want arguments as an object. Those of a call that was cut short stay the string that they are.
Json parsed_arguments(const std::string& text);

}  // namespace giveway::chat
