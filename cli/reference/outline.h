// The command line as plain data, from which the build writes the man page and the completions.
#pragma once

#include <string>
#include <vector>

namespace reprise::cli::reference {

// What a shell can offer for a value.
struct Offer {
  std::vector<std::string> words;
  bool files = false;
  bool folders = false;
};

struct Option {
  std::vector<std::string> names;  // With their dashes, the short one first.
  std::string value;               // Such as "DIR" or "[TIME]". Empty for a flag.
  std::string help;
  std::string default_value;
  Offer offer;
};

struct Verb {
  std::string path;  // Such as "reprise policy train".
  std::string summary;
  std::vector<Option> options;
  std::vector<Option> operands;  // These have no names.
  bool takes_command = false;    // After `--`.
  std::vector<size_t> inner;     // Its own verbs, by their places in the outline.

  [[nodiscard]] std::string name() const { return path.substr(path.rfind(' ') + 1); }
};

struct Outline {
  std::string version;
  std::vector<Verb> verbs;  // The program itself comes first.
  std::string footer;       // Paragraphs, each of which begins with "Heading:".
};

Outline outline_of_reprise(const std::string& version);

}  // namespace reprise::cli::reference
