#pragma once

#include <optional>
#include <string>

namespace giveway::cli {

/// The next line of standard input, or nothing at its end. At a terminal it shows `prompt`, and the line can be edited
/// and earlier ones recalled.
std::optional<std::string> read_line(const char* prompt);

}  // namespace giveway::cli
