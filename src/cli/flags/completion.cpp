#include <map>

#include "base/strings.h"
#include "cli/flags/command.h"

namespace giveway::cli {
namespace {

/// Each asks `giveway complete` what may follow the words so far, and offers files where that says nothing.
const std::map<std::string, std::string> kScripts = {{"bash", R"sh(_giveway() {
  local word=${COMP_WORDS[COMP_CWORD]}
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$word" 2>/dev/null)
}
complete -o default -F _giveway giveway
)sh"},
                                                     {"zsh", R"sh(#compdef giveway
_giveway() {
  local -a found=(${(f)"$($words[1] complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _giveway ]]; then _giveway; else compdef _giveway giveway; fi
)sh"},
                                                     {"fish", R"sh(function __giveway_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    $words[1] complete $words[2..] "$word" 2>/dev/null
end
complete -c giveway -n '__giveway_complete | string length -q' -f -a '(__giveway_complete)'
)sh"}};

/// CLI11 gives them in the type's name, as in TEXT:{gguf,peft}.
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return split(type.substr(open + 1, type.find('}') - open - 1), ',');
}

/// What may stand in place of the last of `words`, whatever that begins with.
std::vector<std::string> candidates(const CLI::App& root, const std::vector<std::string>& words) {
  std::vector<const CLI::Option*> options = listed_options(root);
  const CLI::App* app = &root;
  const CLI::Option* wants_value = nullptr;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (std::exchange(wants_value, nullptr)) continue;
    for (const CLI::Option* option : options) {
      if (words[i].starts_with('-') && option->check_name(words[i]) && option->get_items_expected_min() > 0)
        wants_value = option;
    }
    for (const CLI::App* command : listed_commands(*app)) {
      if (command->get_name() != words[i]) continue;
      app = command;
      if (!command->get_fallthrough()) options.clear();
      std::ranges::copy(listed_options(*command), std::back_inserter(options));
    }
  }
  if (wants_value) return choices_of(*wants_value);

  std::vector<std::string> found;
  for (const CLI::App* command : listed_commands(*app)) found.push_back(command->get_name());
  for (const CLI::Option* option : options) {
    if (!option->nonpositional()) std::ranges::copy(choices_of(*option), std::back_inserter(found));
    if (!words.back().starts_with('-')) continue;
    for (const std::string& name : option->get_lnames()) found.push_back("--" + name);
  }
  return found;
}

}  // namespace

void add_completion(CLI::App& root) {
  CLI::App& script = *root.add_subcommand("completion", "Print the script that completes commands in a shell");
  const CLI::Option* shell = script.add_option("SHELL", "Its name")->check(CLI::IsMember(kScripts))->required();
  script.footer("Example:\n  source <(giveway completion bash)");
  script.callback([shell] { fmt::print("{}", kScripts.at(shell->as<std::string>())); });
}

void print_completions(const CLI::App& root, const std::vector<std::string>& words) {
  for (const std::string& word : candidates(root, words)) {
    if (word.starts_with(words.back())) fmt::print("{}\n", word);
  }
}

}  // namespace giveway::cli
