// Defines every verb and option of `reprise`, and acts on none. The help, the man page and the
// shells' completion are all made from this.
//
// An option's type name also says how it is completed: FILE and PATH by files, DIR by folders, and
// lower-case words, as in "auto|gpu|cpu", by themselves.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/analyze.h"
#include "cli/chaos/chaos.h"
#include "cli/doctor.h"
#include "cli/policy/policy.h"
#include "cli/profile.h"
#include "cli/verbs.h"

namespace CLI {
class App;
}

namespace reprise::cli {

struct Flags {
  RunFlags run;
  std::string settings_file;
  ProfileFlags profile;
  ChaosFlags chaos;
  AnalyzeFlags analyze;
  TrainFlags train;
  EvalFlags eval;
  VerbFlags job{kDefaultJobDirectory};  // For all other verbs. Two of them have more:
  ReportFlags report;
  DoctorFlags doctor;
};

// Parsing with `app` then fills `flags`, which must outlive it.
void define_command_line(CLI::App& app, Flags& flags, const std::string& version_text);

// Where the words after `--` belong, or null if the verb takes no command.
std::vector<std::string>* command_of(Flags& flags, std::string_view verb);

}  // namespace reprise::cli
