#include "base/strings.h"
#include "cli/flags/command.h"

namespace giveway::cli {
namespace {

constexpr const char* kManOpening = R"(.TH GIVEWAY 1 "" "giveway )" GIVEWAY_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
giveway \- a local LLM server where long work gives way
.SH SYNOPSIS
.B giveway
.I COMMAND
.RI [ FLAGS ]
.SH DESCRIPTION
Giveway holds one copy of a model, and shares the device between decoding replies, reading prompts and training LoRA
adapters.
A long read gives way to a short request, and training runs under a bound on how much it may slow serving.
.B giveway serve
answers OpenAI's and Anthropic's clients, and shows a live page at its address.
Most other commands call a running server.
)";

constexpr const char* kManClosing = R"(.SH FILES
.TP
.I $XDG_STATE_HOME/giveway
Jobs, uploads, adapters and stored conversations, in a folder for each base model.
.TP
.I $HF_HOME/hub
Downloaded models.
.SH EXIT STATUS
0 on success.
A failure prints one line that starts with "error:", and exits with 1.
.SH SEE ALSO
The manual, which is installed in
.IR share/doc/giveway .
)";

/// Lines of text that no character of theirs turns into a request.
std::string roff(const std::string& text) {
  return "\\&" + replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "\n", "\n\\&");
}

void print_option(const CLI::Option& option) {
  std::string text = option.get_description();
  if (!option.get_default_str().empty()) text += fmt::format(" [{}]", option.get_default_str());
  if (!option.get_envname().empty()) text += fmt::format(" (${})", option.get_envname());
  fmt::print(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(replace_all(option.get_name(true, true), ",", ", ")),
             option.get_items_expected_max() > 0 ? roff(option.get_type_name()) : "", roff(text));
}

void print_examples(const CLI::App& app) { fmt::print(".PP\n.nf\n{}\n.fi\n", roff(app.get_footer())); }

void print_command(const CLI::App& app, const std::string& name) {
  fmt::print(".SS \"{}\"\n{}.\n", roff(name), roff(app.get_description()));
  for (const CLI::Option* option : listed_options(app)) {
    if (option != app.get_help_ptr()) print_option(*option);
  }
  print_examples(app);
  for (const CLI::App* verb : listed_commands(app)) print_command(*verb, name + " " + verb->get_name());
}

}  // namespace

void add_man_page(CLI::App& root) {
  root.add_subcommand("man-page")->group("")->callback([&root] {
    fmt::print("{}", kManOpening);
    print_examples(root);
    fmt::print(".SH COMMANDS\n");
    for (const CLI::App* command : listed_commands(root)) print_command(*command, "giveway " + command->get_name());
    fmt::print("{}", kManClosing);
  });
}

}  // namespace giveway::cli
