#include "cli/reference/outline.h"

#include <CLI/CLI.hpp>

#include "cli/command_line.h"

namespace reprise::cli::reference {
namespace {

Offer offer_for(const std::string& type_name) {
  Offer offer;
  for (const std::string& form : CLI::detail::split(type_name, '|')) {
    offer.files |= form == "FILE" || form == "[FILE]" || form == "PATH";
    offer.folders |= form == "DIR";
    if (!form.empty() && form.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos)
      offer.words.push_back(form);
  }
  return offer;
}

Option describe(const CLI::Option& defined) {
  Option option{.help = defined.get_description()};
  for (const std::string& name : defined.get_snames()) option.names.push_back("-" + name);
  for (const std::string& name : defined.get_lnames()) option.names.push_back("--" + name);
  if (defined.get_expected_max() == 0) return option;
  option.value = defined.get_positional() ? defined.get_name() : defined.get_type_name();
  option.default_value = defined.get_default_str();
  option.offer = offer_for(option.value);
  return option;
}

void add_verb(const CLI::App& defined, const std::string& path, Flags& flags, Outline& outline) {
  // The help gives a verb's usage after its summary, and the outline has that in other fields.
  const std::string description = defined.get_description();
  Verb verb{.path = path,
            .summary = description.substr(0, description.find(": " + defined.get_name() + " [")),
            .takes_command = command_of(flags, defined.get_name()) != nullptr};
  for (const CLI::Option* option : defined.get_options())
    (option->get_positional() ? verb.operands : verb.options).push_back(describe(*option));
  const size_t place = outline.verbs.size();
  outline.verbs.push_back(std::move(verb));
  for (const CLI::App* inner : defined.get_subcommands({})) {
    outline.verbs[place].inner.push_back(outline.verbs.size());
    add_verb(*inner, path + " " + inner->get_name(), flags, outline);
  }
}

}  // namespace

Outline outline_of_reprise(const std::string& version) {
  Flags flags;
  CLI::App app;
  define_command_line(app, flags, version);
  Outline outline{.version = version, .footer = app.get_footer()};
  add_verb(app, app.get_name(), flags, outline);
  return outline;
}

}  // namespace reprise::cli::reference
