#include "cli/chat.h"

#include <iostream>

#include "base/strings.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/request.h"
#include "client/reply.h"
#include "client/terminal.h"

namespace giveway::cli {
namespace {

/// Prints the reply as it comes, with any thought on stderr, and adds the exchange to `messages`. Ctrl-C cuts the reply
/// short.
void take_turn(const client::Server& server, const ChatOptions& options, const std::string& prompt, Json& messages) {
  Json request = {{"messages", messages}, {"stream", true}};
  request["messages"].push_back(message("user", prompt));
  set_if_given(request, "model", options.model);
  set_if_given(request, "temperature", options.temperature);
  set_if_given(request, "max_tokens", options.max_tokens);

  std::string reply;
  bool thinking = false;
  const Interrupt interrupt;
  server.stream("/v1/chat/completions", request, [&](const Json& chunk) {
    const std::string thought = client::text_at(chunk, "choices.0.delta.reasoning_content");
    const std::string piece = client::text_at(chunk, "choices.0.delta.content");
    thinking = thinking || !thought.empty();
    std::cerr << client::printable(thought) << (!piece.empty() && std::exchange(thinking, false) ? "\n\n" : "");
    reply += piece;
    std::cout << client::printable(piece) << std::flush;
    return !interrupt.raised();
  });
  print_line();
  messages.push_back(message("user", prompt));
  messages.push_back(message("assistant", reply));
}

void converse(const client::Server& server, const ChatOptions& options, const Json& opening) {
  const bool in_person = client::is_terminal(stdin);
  if (in_person) {
    server.get("/v1/models");  // Fails now, and not after the first message is typed.
    print_note("Ctrl-C stops a reply, /new starts again, and Ctrl-D leaves.");
  }
  Json messages = opening;
  for (std::string line;;) {
    if (in_person) std::cerr << "> ";
    if (!std::getline(std::cin, line)) break;
    const std::string prompt(trim(line));
    try {
      if (prompt == "/new") {
        messages = opening;
      } else if (!prompt.empty()) {
        take_turn(server, options, prompt, messages);
      }
    } catch (const Error& error) {
      if (!in_person) throw;
      print_note(fmt::format("error: {}", error.what()));
    }
  }
  if (in_person) print_note("");
}

}  // namespace

void chat(const client::Server& server, const ChatOptions& options) {
  Json messages = Json::array();
  if (options.system) messages.push_back(message("system", *options.system));
  if (options.prompt) {
    take_turn(server, options, *options.prompt, messages);
  } else {
    converse(server, options, messages);
  }
}

}  // namespace giveway::cli
