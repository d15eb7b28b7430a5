#include "cli/reference/man_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace reprise::cli::reference {
namespace {

constexpr const char* kSeeAlso = R"(.SH SEE ALSO
\fBmpirun\fR(1), \fBcriu\fR(8), and the manual, which begins at
\fIshare/doc/reprise/README.md\fR under the prefix that Reprise is installed in.
)";

// Words in backquotes become bold.
std::string escaped(std::string_view text) {
  std::string roff;
  bool is_bold = false;
  for (const char letter : text) {
    if (letter == '.' && (roff.empty() || roff.back() == '\n')) roff += "\\&";
    if (letter == '`') {
      is_bold = !is_bold;
      roff += is_bold ? "\\fB" : "\\fR";
    } else if (letter == '-') {
      roff += "\\-";
    } else if (letter == '\\') {
      roff += "\\e";
    } else if (letter == '\'') {
      roff += "\\(aq";
    } else {
      roff += letter;
    }
  }
  return roff;
}

std::string synopsis(const Verb& verb) {
  std::string line = fmt::format("\\fB{}\\fR [\\fIOPTIONS\\fR]", verb.path);
  for (const Option& operand : verb.operands) line += fmt::format(" \\fI{}\\fR", operand.value);
  if (verb.takes_command) line += R"( \fB\-\-\fR \fICOMMAND\fR...)";
  return line + "\n.br\n";
}

std::string entry(const Option& option) {
  std::string head =
      fmt::format("\\fB{}\\fR", escaped(fmt::format("{}", fmt::join(option.names, ", "))));
  if (!option.names.empty() && !option.value.empty()) head += ' ';
  std::string text = option.help + ".";
  if (!option.default_value.empty())
    text += fmt::format(" By default, `{}`.", option.default_value);
  return fmt::format(".TP\n{}\\fI{}\\fR\n{}\n", head, escaped(option.value), escaped(text));
}

std::string entries(const Verb& verb) {
  std::string roff;
  for (const Option& operand : verb.operands) roff += entry(operand);
  for (const Option& option : verb.options) roff += entry(option);
  return roff;
}

// A paragraph whose text begins on a line of its own keeps its layout.
std::string section(const std::string& paragraph) {
  const size_t colon = paragraph.find(':');
  std::string heading = paragraph.substr(0, colon);
  std::ranges::transform(heading, heading.begin(),
                         [](char letter) { return std::toupper(letter); });
  const std::string text = escaped(paragraph.substr(colon + 2));
  if (paragraph.at(colon + 1) == '\n') return fmt::format(".SH {}\n.nf\n{}\n.fi\n", heading, text);
  return fmt::format(".SH {}\n{}\n", heading, text);
}

}  // namespace

std::string man_page(const Outline& outline) {
  const Verb& program = outline.verbs.front();
  std::string page =
      fmt::format(".TH REPRISE 1 \"\" \"Reprise {}\"\n.nh\n.ad l\n", outline.version);
  page +=
      fmt::format(".SH NAME\n{} \\- {}\n.SH SYNOPSIS\n", program.path, escaped(program.summary));
  for (const Verb& verb : outline.verbs) {
    if (verb.inner.empty()) page += synopsis(verb);
  }
  page += ".SH OPTIONS\n" + entries(program) + ".SH VERBS\n";
  for (const Verb& verb : outline.verbs) {
    if (!verb.inner.empty()) continue;
    page += fmt::format(".SS {}\n{}.\n{}", verb.path, escaped(verb.summary), entries(verb));
  }
  for (size_t start = 0; start < outline.footer.size();) {
    const size_t end = std::min(outline.footer.find("\n\n", start), outline.footer.size());
    page += section(outline.footer.substr(start, end - start));
    start = end + 2;
  }
  return page + kSeeAlso;
}

}  // namespace reprise::cli::reference
