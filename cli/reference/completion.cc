#include "cli/reference/completion.h"

#include <fmt/format.h>

#include <algorithm>

namespace reprise::cli::reference {
namespace {

// Bash makes three words of --name=value.
constexpr const char* kBash = R"sh(# Completion of reprise for bash.
_reprise() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} last=${{COMP_WORDS[COMP_CWORD - 1]}}
  local verb=reprise words='' paths='' i
  [[ $last == = ]] && last=${{COMP_WORDS[COMP_CWORD - 2]}}
  [[ $word == = ]] && word=''
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$verb ${{COMP_WORDS[i]}}" in
      {verbs}) verb+=" ${{COMP_WORDS[i]}}" ;;
      {commands})
        if declare -F _command_offset >/dev/null; then
          _command_offset $((i + 1))
          return
        fi
        verb=''
        paths=-f
        ((i + 1 == COMP_CWORD)) && paths=-c
        break
        ;;
    esac
  done
  [[ $word == -* ]] && last=-
  case "$verb $last" in
{cases}  esac
  mapfile -t COMPREPLY < <(compgen ${{paths:+"$paths"}} -W "$words" -- "$word")
  [[ -z $paths ]] || compopt -o filenames
}}
complete -F _reprise reprise
)sh";

constexpr const char* kFish = R"sh(# Completion of reprise for fish.

# The words so far that name the verb, and then -- if its command has begun.
function __reprise_verb
    set -l verb reprise
    for word in (commandline -opc)[2..]
        contains -- "$verb $word" {verbs} {commands}; and set verb "$verb $word"
    end
    echo $verb
end

function __reprise_at
    contains -- (__reprise_verb) $argv
end

function __reprise_command
    set -l words (commandline -opc)
    __fish_complete_subcommand --commandline $words[(math (contains -i -- -- $words) + 1)..] (commandline -ct)
end

complete -c reprise -f
complete -c reprise -n "__reprise_at {commands}" -a '(__reprise_command)'
)sh";

std::string joined(const std::vector<std::string>& words, std::string_view between) {
  return fmt::format("{}", fmt::join(words, between));
}

std::string with_backslash_before(std::string_view letters, std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letters.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

// As one word, for all three shells.
std::string in_quotes(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

std::vector<std::string> verb_paths(const Outline& outline) {
  std::vector<std::string> paths;
  for (size_t i = 1; i < outline.verbs.size(); ++i)
    paths.push_back(in_quotes(outline.verbs[i].path));
  return paths;
}

std::vector<std::string> command_starts(const Outline& outline) {
  std::vector<std::string> starts;
  for (const Verb& verb : outline.verbs) {
    if (verb.takes_command) starts.push_back(in_quotes(verb.path + " --"));
  }
  return starts;
}

std::string bash_case(const std::string& pattern, const Offer& offer) {
  const char* paths = offer.files ? " paths=-f" : offer.folders ? " paths=-d" : "";
  return fmt::format("    {}) words='{}'{} ;;\n", pattern, joined(offer.words, " "), paths);
}

std::string bash_cases(const Outline& outline, const Verb& verb) {
  std::string cases;
  Offer options;
  for (const Option& option : verb.options) {
    for (const std::string& name : option.names) {
      options.words.push_back(name);
      if (!option.value.empty())
        cases += bash_case(in_quotes(verb.path + " " + name), option.offer);
    }
  }
  Offer others = verb.operands.empty() ? Offer{} : verb.operands.front().offer;
  for (const size_t inner : verb.inner) others.words.push_back(outline.verbs[inner].name());
  if (verb.inner.empty() && verb.operands.empty()) others = options;
  return cases + bash_case(in_quotes(verb.path + " -"), options) +
         bash_case(in_quotes(verb.path + " ") + "*", others);
}

std::string zsh_function_name(const Verb& verb) {
  std::string name = "_" + verb.path;
  std::ranges::replace(name, ' ', '_');
  return name;
}

std::string zsh_value(const Option& option) {
  const std::string words = "(" + joined(option.offer.words, " ") + ")";
  std::string action = option.offer.words.empty() ? " " : words;
  if (option.offer.folders) action = "_files -/";
  if (option.offer.files) action = "_files";
  if (option.offer.files && !option.offer.words.empty())
    action = fmt::format(R"( _alternative "words\:word\:{}" files\:file\:_files)", words);
  return fmt::format("{}:{}:{}", option.value.starts_with('[') ? ":" : "",
                     with_backslash_before(":", option.value), action);
}

std::string zsh_function(const Outline& outline, const Verb& verb) {
  std::vector<std::string> specs;
  for (const Option& option : verb.options) {
    const std::string help = with_backslash_before("[]", option.help);
    for (const std::string& name : option.names) {
      const bool has_value = !option.value.empty();
      const char* joint = !has_value ? "" : name.starts_with("--") ? "=" : "+";
      specs.push_back(
          fmt::format("*{}{}[{}]{}", name, joint, help, has_value ? zsh_value(option) : ""));
    }
  }
  for (const Option& operand : verb.operands) specs.push_back(zsh_value(operand));
  std::string before;
  std::string after;
  if (verb.takes_command) {
    before = R"(  local dashes=${words[(i)--]}
  if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
  fi
)";
  }
  if (!verb.inner.empty()) {
    std::vector<std::string> verbs;
    verbs.reserve(verb.inner.size());
    for (const size_t inner : verb.inner)
      verbs.push_back(in_quotes(outline.verbs[inner].name() + ":" + outline.verbs[inner].summary));
    before = fmt::format("  local state line verbs=(\n    {}\n  )\n", joined(verbs, "\n    "));
    specs.insert(specs.end(), {": :->verb", "*:: :->rest"});
    after = fmt::format(R"(  case $state in
    verb) _describe verb verbs ;;
    rest) _call_function - {}_$words[1] ;;
  esac
)",
                        zsh_function_name(verb));
  }
  std::ranges::transform(specs, specs.begin(), in_quotes);
  return fmt::format("{}() {{\n{}  _arguments \\\n    {}\n{}}}\n\n", zsh_function_name(verb),
                     before, joined(specs, " \\\n    "), after);
}

std::string fish_line(const Verb& verb, const Option& option) {
  std::string line = fmt::format("complete -c reprise -n \"__reprise_at '{}'\"", verb.path);
  for (const std::string& name : option.names)
    line += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
  if (!option.names.empty() && !option.value.empty()) line += " -r";
  line += option.offer.files ? " -F" : " -f";
  if (option.offer.folders) line += " -a '(__fish_complete_directories)'";
  if (!option.offer.words.empty()) line += " -a " + in_quotes(joined(option.offer.words, " "));
  return fmt::format("{} -d {}\n", line, in_quotes(option.help));
}

}  // namespace

std::string bash_completion(const Outline& outline) {
  // The first pattern that matches counts, so "reprise policy train" goes before "reprise policy".
  std::string cases;
  for (const Verb& verb : outline.verbs) cases.insert(0, bash_cases(outline, verb));
  return fmt::format(fmt::runtime(kBash), fmt::arg("verbs", joined(verb_paths(outline), " | ")),
                     fmt::arg("commands", joined(command_starts(outline), " | ")),
                     fmt::arg("cases", cases));
}

std::string zsh_completion(const Outline& outline) {
  std::string script = "#compdef reprise\n\n";
  for (const Verb& verb : outline.verbs) script += zsh_function(outline, verb);
  return script + "_reprise \"$@\"\n";
}

std::string fish_completion(const Outline& outline) {
  std::string script =
      fmt::format(fmt::runtime(kFish), fmt::arg("verbs", joined(verb_paths(outline), " ")),
                  fmt::arg("commands", joined(command_starts(outline), " ")));
  for (const Verb& verb : outline.verbs) {
    for (const size_t place : verb.inner) {
      const Verb& inner = outline.verbs[place];
      script += fish_line(verb, {.help = inner.summary, .offer = {.words = {inner.name()}}});
    }
    for (const Option& operand : verb.operands) script += fish_line(verb, operand);
    for (const Option& option : verb.options) script += fish_line(verb, option);
  }
  return script;
}

}  // namespace reprise::cli::reference
