#include "cli/line_editor.h"

#include <editline/readline.h>

#include <clocale>
#include <cstdlib>
#include <iostream>
#include <memory>

#include "client/terminal.h"

namespace giveway::cli {
namespace {

std::optional<std::string> edit_line(const char* prompt) {
  [[maybe_unused]] static const bool started = [] {
    // Whatever the locale says, a server takes UTF-8.
    if (!std::setlocale(LC_CTYPE, "C.UTF-8")) std::setlocale(LC_CTYPE, "UTF-8");
    rl_outstream = stderr;
    rl_inhibit_completion = 1;
    return true;
  }();
  const std::unique_ptr<char, void (*)(void*)> line(readline(prompt), std::free);
  if (!line) return std::nullopt;
  if (*line != '\0') add_history(line.get());
  return line.get();
}

}  // namespace

std::optional<std::string> read_line(const char* prompt) {
  if (client::is_terminal(stdin) && client::is_terminal(stderr)) return edit_line(prompt);
  std::string line;
  return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
}

}  // namespace giveway::cli
