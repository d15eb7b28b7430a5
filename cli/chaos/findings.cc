#include "cli/chaos/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/report/document.h"

namespace reprise::cli::chaos {
namespace {

struct Tally {
  uint64_t planned = 0;
  uint64_t injected = 0;
  uint64_t survived = 0;
  double lost_seconds = 0;
  std::map<std::string, uint64_t> rungs;
};

struct Tallies {
  Tally all;
  std::map<std::string, Tally> kinds;
};

// No fault of a failed run counts as survived, though one alone may be to blame.
Tallies tally(const Findings& findings) {
  Tallies tallies;
  for (const RunFinding& run : findings.runs) {
    tallies.all.planned += run.schedule.size();
    for (const std::string& fault : run.schedule) ++tallies.kinds[kind_of(fault)].planned;
    for (const Fate& fate : run.fates) {
      for (Tally* row : {&tallies.all, &tallies.kinds[kind_of(fate.fault)]}) {
        ++row->injected;
        row->survived += run.failure.empty();
        row->lost_seconds += fate.lost_seconds;
        ++row->rungs[fate.rung];
      }
    }
  }
  return tallies;
}

size_t failed_runs(const Findings& findings) {
  return std::ranges::count_if(findings.runs,
                               [](const RunFinding& run) { return !run.failure.empty(); });
}

std::string verdict_of(const Findings& findings) {
  if (!findings.unfit.empty()) return findings.unfit;
  const Tally all = tally(findings).all;
  const std::string result = findings.result();
  if (result == "nothing_fired") return "no fault fired, so nothing has been shown";
  // It may have failed before it did what the user meant to test.
  const std::string caveat =
      findings.status == 0
          ? ""
          : fmt::format("; even undisturbed, it ends with status {}", findings.status);
  return fmt::format("{}: the job survived {} of {} faults, in {} run(s) with seed {}{}", result,
                     all.survived, all.injected, findings.runs.size(), findings.seed, caveat);
}

std::string row_of(const std::string& name, const Tally& row) {
  std::vector<std::string> rungs;
  rungs.reserve(row.rungs.size());
  for (const auto& [rung, count] : row.rungs) rungs.push_back(fmt::format("{} {}", rung, count));
  const std::string lost =
      row.injected == 0 ? "-" : fmt::format("{:.2f} s", row.lost_seconds / row.injected);
  return fmt::format("{:<12}{:>9}{:>10}{:>13}{:>11}  {}\n", name, row.injected, row.survived,
                     row.planned - row.injected, lost,
                     rungs.empty() ? "-" : fmt::format("{}", fmt::join(rungs, ", ")));
}

std::string account_of(const RunFinding& run) {
  return fmt::format("  {}\n  kept in {}\n  {}\n", run.shrunk_failure, run.directory, run.command);
}

Document json_of(const Tally& row) {
  return {{"injected", row.injected},
          {"survived", row.survived},
          {"never_fired", row.planned - row.injected},
          {"lost_seconds", row.lost_seconds},
          {"rungs", row.rungs}};
}

Document json_of(const RunFinding& run) {
  Document fired = Document::array();
  for (const Fate& fate : run.fates)
    fired.push_back(
        {{"fault", fate.fault}, {"rung", fate.rung}, {"lost_seconds", fate.lost_seconds}});
  return {{"faults", run.schedule},
          {"fired", fired},
          {"seconds", run.seconds},
          {"failure", run.failure.empty() ? Document() : Document(run.failure)}};
}

// A job's output need be neither UTF-8 nor free of the controls that XML forbids.
std::string escaped(const std::string& text) {
  std::string safe;
  for (const char letter : Document::parse(json_text(text)).get<std::string>()) {
    if (std::string_view("<>&\"\n").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
    }
  }
  return safe;
}

std::string test_case(const std::string& name, double seconds, const std::string& inside) {
  return fmt::format("  <testcase classname=\"chaos\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                     escaped(name), seconds, inside);
}

std::string failure_element(const std::string& message, const std::string& account) {
  return fmt::format("<failure message=\"{}\">{}</failure>", escaped(message), escaped(account));
}

}  // namespace

std::string Findings::result() const {
  if (varies) return "varies";
  if (!unfit.empty() || failed_runs(*this) != 0) return "failed";
  if (interrupted) return "interrupted";
  return tally(*this).all.injected == 0 ? "nothing_fired" : "passed";
}

std::string as_table(const Findings& findings) {
  std::string text;
  if (!findings.runs.empty()) {
    const Tallies tallies = tally(findings);
    text = "fault        injected  survived  never fired  mean loss  rung\n";
    for (const auto& [kind, row] : tallies.kinds) text += row_of(kind, row);
    text += row_of("all", tallies.all) + "\n";
  }
  for (size_t index = 0; index < findings.runs.size(); ++index) {
    const RunFinding& run = findings.runs[index];
    if (run.failure.empty()) continue;
    text += fmt::format("run {} failed, with {} of its {} faults:\n{}\n", index + 1,
                        run.shrunk.size(), run.schedule.size(), account_of(run));
  }
  text += verdict_of(findings) + "\n";
  if (!findings.unfit.empty()) text += "the runs are kept in " + findings.directory + "\n";
  return text;
}

std::string as_json(const Findings& findings) {
  const Tallies tallies = tally(findings);
  Document document = json_of(tallies.all);
  document["result"] = findings.result();
  document["message"] = verdict_of(findings);
  document["seed"] = findings.seed;
  document["directory"] = findings.directory.empty() ? Document() : Document(findings.directory);
  document["kinds"] = Document::object();
  for (const auto& [kind, row] : tallies.kinds) document["kinds"][kind] = json_of(row);
  document["failures"] = Document::array();
  document["runs"] = Document::array();
  for (const RunFinding& run : findings.runs) {
    document["runs"].push_back(json_of(run));
    if (run.failure.empty()) continue;
    document["failures"].push_back({{"run", document["runs"].size()},
                                    {"faults", run.shrunk},
                                    {"failure", run.shrunk_failure},
                                    {"command", run.command},
                                    {"directory", run.directory}});
  }
  return json_text(document, 2) + "\n";
}

std::string as_junit(const Findings& findings) {
  std::string cases;
  size_t skipped = 0;
  for (size_t index = 0; index < findings.runs.size(); ++index) {
    const RunFinding& run = findings.runs[index];
    std::string inside;
    if (!run.failure.empty()) {
      inside = failure_element(run.failure, account_of(run));
    } else if (run.fates.empty()) {
      inside = "<skipped message=\"no fault fired\"/>";
      ++skipped;
    }
    cases += test_case(fmt::format("run {}: {}", index + 1, fmt::join(run.schedule, " ")),
                       run.seconds, inside);
  }
  // A campaign that has not passed must not look green.
  const bool needs_case = findings.result() != "passed" && failed_runs(findings) == 0;
  if (needs_case) cases += test_case("campaign", 0, failure_element(verdict_of(findings), ""));
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuite name=\"reprise chaos\" tests=\"{}\" failures=\"{}\" skipped=\"{}\">\n"
      "{}</testsuite>\n",
      findings.runs.size() + needs_case, failed_runs(findings) + needs_case, skipped, cases);
}

}  // namespace reprise::cli::chaos
