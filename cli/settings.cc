#include "cli/settings.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <map>
#include <sstream>

#include "common/base/environment.h"
#include "common/base/files.h"

namespace reprise::cli {
namespace {

using Settings = std::map<std::string, std::string>;  // By the option's long name.

// These do to one run what must not be done unseen to every run, such as each requeue of a job.
bool is_for_one_run(const std::string& name) {
  return name == "fresh" || name == "inject" || name == "unprotected" || name == "no-recovery" ||
         name == "config" || name == "help";
}

std::string variable_for(std::string name) {
  std::ranges::transform(name, name.begin(),
                         [](char letter) { return letter == '-' ? '_' : std::toupper(letter); });
  return "REPRISE_" + name;
}

std::string value_for(const std::string& name) { return variable(variable_for(name).c_str()); }

Settings from_environment(const CLI::App& run) {
  Settings settings;
  for (const CLI::Option* option : run.get_options()) {
    const std::string& name = option->get_single_name();
    if (!is_for_one_run(name) && !value_for(name).empty()) settings[name] = value_for(name);
  }
  return settings;
}

// A value is the rest of its line, so that a command needs no quoting of its own.
Result<Settings> from_file(const CLI::App& run, const std::string& path) {
  Result<std::string> text = read_file(path);
  if (!text) return Error{text.error().cause, "check --config or REPRISE_CONFIG"};
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  std::istringstream lines(*text);
  Settings settings;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string place = fmt::format("{}, line {}", path, ++number);
    if (CLI::detail::trim(line).empty() || line.front() == '#') continue;
    const size_t equals = line.find('=');
    if (equals == std::string::npos) return Error{place + ": no value", "write it like every = 5m"};
    const std::string name = CLI::detail::trim_copy(line.substr(0, equals));
    std::string value = CLI::detail::trim_copy(line.substr(equals + 1));
    if (value.size() >= 2 && value.front() == '"' && value.find('"', 1) == value.size() - 1)
      value = value.substr(1, value.size() - 2);
    if (run.get_option_no_throw("--" + name) == nullptr) {
      return Error{fmt::format("{}: `{}` is no option of run", place, name),
                   "use the names in `reprise run --help`, without their dashes"};
    }
    if (is_for_one_run(name))
      return Error{fmt::format("{}: `{}` is for one run", place, name),
                   "put it on the command line"};
    if (!settings.emplace(name, value).second)
      return Error{fmt::format("{}: `{}` is given twice", place, name), "remove one"};
  }
  return settings;
}

Status fill(CLI::App& verb, bool is_run, const Settings& settings) {
  // Either says when to checkpoint, so either overrules both from a later source.
  const bool is_placed = is_run && verb.count("--every") + verb.count("--policy") != 0;
  for (const auto& [name, value] : settings) {
    if ((!is_run && name != "dir") || (is_placed && (name == "every" || name == "policy")))
      continue;
    CLI::Option* option = verb.get_option("--" + name);
    if (option->count() != 0) continue;
    try {
      option->add_result(value)->run_callback();
    } catch (const CLI::Error&) {
      return Error{fmt::format("{} = {}, in the file or as {}: not a value of that option", name,
                               value, variable_for(name)),
                   "write true or false"};
    }
  }
  return {};
}

}  // namespace

Status apply_settings(CLI::App& verb, const CLI::App& run, std::string file) {
  if (file.empty()) file = value_for("config");
  if (file == "none" || (&verb != &run && verb.count("--dir") != 0)) return {};
  REPRISE_TRY(fill(verb, &verb == &run, from_environment(run)));
  if (file.empty()) return {};
  return fill(verb, &verb == &run, REPRISE_TRY(from_file(run, file)));
}

}  // namespace reprise::cli
