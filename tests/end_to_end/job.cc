#include "tests/end_to_end/job.h"

#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

#include "common/base/files.h"
#include "common/protocol/job_paths.h"

namespace reprise::end_to_end {
namespace {

namespace fs = std::filesystem;

std::string built(const std::string& name) {
  return (fs::canonical("/proc/self/exe").parent_path() / "../.." / name).lexically_normal();
}

// Open to every user, since some jobs run as another.
std::string make_folder() {
  std::string path = testing::TempDir() + "reprise-test-XXXXXX";
  REPRISE_CHECK(mkdtemp(path.data()) != nullptr && chmod(path.c_str(), 01777) == 0);
  return path;
}

// The GPU suite gives these, so that no test passes on another device or by a fallback.
Words forced_options() {
  const char* text = std::getenv("REPRISE_TEST_OPTIONS");
  std::istringstream words(text == nullptr ? "" : text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::map<std::string, std::string> read_tree(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) {
      files[entry.path().lexically_relative(folder)] = read_file(entry.path()).take();
    }
  }
  return files;
}

}  // namespace

std::string reprise_program() { return built("bin/reprise"); }

std::string program(const std::string& name) { return built("tests/end_to_end/" + name); }

Words train(int steps) {
  return Words{built("examples/train/train")} +
         Words{"--steps", std::to_string(steps), "--log-every", "1", "--weights", "weights"} +
         Words{"--batch", "8", "--inputs", "16", "--hidden", "16", "--outputs", "8"};
}

std::vector<json> json_lines(const std::string& text) {
  std::vector<json> lines;
  // A last line without its end is still being written.
  std::istringstream stream(text.substr(0, text.rfind('\n') + 1));
  for (std::string line; std::getline(stream, line);) lines.push_back(json::parse(line));
  return lines;
}

void PrintTo(const Outcome& outcome, std::ostream* out) {
  *out << "status " << outcome.status << "\nstdout:\n" << outcome.out << "stderr:\n" << outcome.err;
}

JobTest::JobTest() : surroundings_{make_folder()} {}

JobTest::~JobTest() {
  // One that has just been killed may take a moment to go.
  if (!HasFailure() &&
      !eventually([] { return descendants().empty(); }, std::chrono::seconds(10))) {
    for (const Descendant& left : descendants()) ADD_FAILURE() << "left behind: " << left.program;
  }
  kill_descendants();
  if (const auto log = read_file(path(job_directory_ + "/events.jsonl")); log && HasFailure())
    std::cout << "The job's events:\n" << *log;
  EXPECT_TRUE(remove_tree(surroundings_.directory));
}

Process JobTest::start_verb(const std::string& name, const Words& options) {
  return {Words{reprise_program(), name, "--dir", job_directory_} + options, surroundings_};
}

Outcome JobTest::verb(const std::string& name, const Words& options) {
  return start_verb(name, options).wait();
}

Process JobTest::start(int ranks, const Words& options, const Words& command) {
  return start_verb("run", Words{"-n", std::to_string(ranks), "--summary", "summary.json"} +
                               forced_options() + options + Words{"--"} + command);
}

Outcome JobTest::run(int ranks, const Words& options, const Words& command) {
  return start(ranks, options, command).wait();
}

Outcome JobTest::run_and_resume(int ranks, const Words& options, const Words& command) {
  const Outcome first = run(ranks, options, command);
  EXPECT_THAT(first, ExitedWith(kRunAgain));
  const Outcome second = run(ranks, options, command);
  EXPECT_THAT(second, ExitedWith(0));
  return {second.status, first.out + second.out, first.err + second.err};
}

testing::AssertionResult JobTest::recovers_from_killing(const std::string& name) {
  const size_t before = events("recovery").size();
  if (!signal_first(name, SIGKILL)) return testing::AssertionFailure() << "nothing runs " << name;
  return testing::AssertionResult(eventually([&] { return events("recovery").size() > before; }));
}

const JobTest::Results& JobTest::undisturbed(int ranks, const Words& command) {
  static std::map<Words, Results> known;
  const Words whole =
      Words{reprise_program(), "run", "--unprotected", "-n", std::to_string(ranks)} +
      forced_options() + Words{"--"} + command;
  if (!known.contains(whole)) {
    const std::string folder = make_folder();
    const Outcome outcome = Process(whole, {folder}).wait();
    EXPECT_THAT(outcome, ExitedWith(0));
    EXPECT_THAT(outcome.out, Not(IsEmpty()));
    known[whole] = {outcome.out, read_tree(folder)};
    EXPECT_TRUE(remove_tree(folder));
  }
  return known[whole];
}

void JobTest::expect_undisturbed(const std::string& out, int ranks, const Words& command) {
  const Results& expected = undisturbed(ranks, command);
  EXPECT_EQ(out, expected.out);
  for (const auto& [name, contents] : expected.files) EXPECT_EQ(read(name), contents) << name;
}

void JobTest::expect_survives(int ranks, const Words& options, const Words& command) {
  const Outcome outcome = run(ranks, options, command);
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, ranks, command);
}

void JobTest::expect_recoveries(const Words& rungs) {
  Words logged;
  for (const json& event : events("recovery")) logged.push_back(event.at("rung"));
  EXPECT_EQ(logged, rungs);
  for (const std::string rung : {"reexecute", "rollback", "relaunch"}) {
    EXPECT_EQ(count("/recoveries/" + rung), std::count(rungs.begin(), rungs.end(), rung)) << rung;
  }
}

void JobTest::expect_never_from_the_beginning() {
  EXPECT_THAT(events("recovery"), Not(IsEmpty()));
  for (const json& event : events("recovery")) {
    EXPECT_TRUE(event.at("rung") == "reexecute" || event.at("checkpoint") > 0) << event;
  }
}

void JobTest::hold(int step) { write("hold." + std::to_string(step), ""); }

void JobTest::hold_at_work(int step) { write("hold." + std::to_string(step), "work"); }

void JobTest::let_go(int step) { EXPECT_TRUE(fs::remove(path("hold." + std::to_string(step)))); }

testing::AssertionResult JobTest::reaches(const Process& job, int step) {
  const std::string line = "step " + std::to_string(step - 1) + " ";
  const auto printed = [&] { return job.out().find(line) != std::string::npos; };
  if (eventually([&] { return printed() || job.ended(); }) && printed()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the job printed\n" << job.out() << job.err();
}

json JobTest::summary() { return json::parse(read("summary.json")); }

int64_t JobTest::count(const std::string& pointer) {
  return summary().at(json::json_pointer(pointer));
}

std::vector<json> JobTest::events(const std::string& kind) {
  std::vector<json> all = json_lines(read(job_directory_ + "/events.jsonl"));
  std::erase_if(all, [&](const json& event) { return event.at("event") != kind; });
  return all;
}

size_t JobTest::listed_checkpoints() {
  return json::parse(verb("ls", {"--json"}).out).at("checkpoints").size();
}

std::string JobTest::kept_output() { return read(JobPaths(job_directory_).stdout_file(0)); }

std::string JobTest::read(const std::string& name) const {
  Result<std::string> contents = read_file(path(name));
  if (contents) return contents.take();
  ADD_FAILURE() << contents.error().text();
  return {};
}

void JobTest::write(const std::string& name, const std::string& contents) const {
  EXPECT_TRUE(std::ofstream(path(name)) << contents << std::flush) << name;
}

std::map<std::string, std::string> JobTest::files_under(const std::string& name) const {
  return read_tree(path(name));
}

}  // namespace reprise::end_to_end
