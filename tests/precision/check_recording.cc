// check_recording [--fast] FOLDER [ARCH LEVEL]: holds the analysis against the oracle on each
// recorded launch. With ARCH and LEVEL, the analysis is of what ptxas makes of the PTX.
//
// It prints a line for each, for bench/precision.py, with tabs between: the launch's number, what
// the oracle found (idempotent, not_idempotent, or why it could not say), our verdict, its reason,
// and each violation. What the oracle saw is kept in FOLDER. With --fast no kernel runs, and the
// footprint and verdict are held against what was kept.

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <sstream>

#include "bench/recorded_sass.h"
#include "common/base/fd.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "tests/soundness/checker.h"

namespace reprise::soundness {
namespace {

using bench::RecordedLaunch;
using bench::RecordedRange;

constexpr const char* kIdempotent = "idempotent";
constexpr const char* kNotIdempotent = "not_idempotent";
constexpr CheckOptions kEffort{.other_schedules = 1, .reruns = 2};

struct Seen {
  std::string finding;
  ByteSet read_first;
  ByteSet written;
};

struct Row {
  std::string finding;
  Verdict verdict;
  std::string reason;
  std::vector<Violation> violations;
};

enum class Contents { kRecorded, kZeros };

KernelLaunch launch_of(const RecordedLaunch& recorded) {
  return {recorded.kernel, recorded.shape, recorded.dynamic_shared_bytes, recorded.is_cooperative,
          recorded.arguments};
}

Result<Memory> memory_of(const RecordedLaunch& launch, Contents contents) {
  Memory memory;
  for (const RecordedRange& recorded : launch.ranges) {
    Bytes bytes(recorded.range.size_bytes());
    if (contents == Contents::kRecorded) {
      const Fd file = REPRISE_TRY(open_file(recorded.contents_path, O_RDONLY));
      REPRISE_TRY(read_exactly_at(file.get(), bytes, 0));
    }
    memory.map(recorded.range.begin, std::move(bytes));
    if (recorded.is_allocation) memory.declare(recorded.range);
  }
  return memory;
}

Result<Subject> subject_of(const RecordedLaunch& launch, const bench::RecordedSass& sass) {
  Subject subject = REPRISE_TRY(Subject::load(REPRISE_TRY(read_file(launch.ptx_path))));
  std::vector<DeviceAddress> addresses;
  for (const exec::ModuleVariable& variable : subject.variables()) {
    const auto found = std::ranges::find(launch.ranges, variable.name, &RecordedRange::name);
    if (found == launch.ranges.end())
      return Error{"the recording lacks the variable " + variable.name, "record the program again"};
    addresses.push_back(found->range.begin);
  }
  if (!addresses.empty()) subject.place_variables(addresses);
  if (const auto module = sass.kernels.find(launch.ptx_path); module != sass.kernels.end()) {
    for (const auto& [name, compiled] : module->second) subject.judge_from(name, compiled);
  }
  return subject;
}

Status save(const std::string& path, const Seen& seen) {
  std::string text = seen.finding + "\n";
  for (const ByteSet* set : {&seen.read_first, &seen.written}) {
    text += fmt::format("{}\n", set->size());
    text += text_of(std::as_bytes(std::span(*set)));
  }
  return publish_file(path, bytes_of(text));
}

Result<Seen> load(const std::string& path) {
  const Error missing{path + " is missing or damaged", "check the recording once without --fast"};
  const auto text = read_file(path);
  if (!text) return missing;
  std::istringstream in(*text);
  Seen seen;
  std::getline(in, seen.finding);
  for (ByteSet* set : {&seen.read_first, &seen.written}) {
    size_t count = 0;
    if (!(in >> count).ignore() || count > text->size()) return missing;
    set->resize(count);
    const auto size_bytes = static_cast<std::streamsize>(count * sizeof(DeviceRange));
    if (!in.read(reinterpret_cast<char*>(set->data()), size_bytes)) return missing;
  }
  return seen;
}

Result<Row> check_fully(Subject& subject, const RecordedLaunch& recorded, const std::string& path) {
  const Memory memory = REPRISE_TRY(memory_of(recorded, Contents::kRecorded));
  CheckOptions options = kEffort;
  options.seed = recorded.number + 1;
  Findings findings = check_launch(subject, launch_of(recorded), memory, options);
  exec::Observation& run = findings.undisturbed;
  std::string finding = findings.is_idempotent ? kIdempotent : kNotIdempotent;
  if (!run.outcome.ok()) finding = run.outcome.detail;
  REPRISE_TRY(save(path, {finding, std::move(run.read_first), std::move(run.written)}));
  return Row{finding, findings.verdict, findings.reason, findings.violations};
}

Result<Row> check_fast(Subject& subject, const RecordedLaunch& recorded, const std::string& path) {
  const Seen seen = REPRISE_TRY(load(path));
  const Judgement judgement =
      subject.judge(launch_of(recorded), REPRISE_TRY(memory_of(recorded, Contents::kZeros)));
  Row row{seen.finding, judgement.verdict, judgement.reason()};
  if (judgement.verdict == Verdict::kIdempotent && seen.finding == kNotIdempotent) {
    row.violations.push_back({Rule::kIdempotent, "the oracle found otherwise"});
  }
  const Footprint& footprint = judgement.footprint;
  if (!footprint.bounded) return row;
  const auto expect_none = [&](Rule rule, const ByteSet& wrong) {
    if (!wrong.empty()) row.violations.push_back({rule, describe(wrong)});
  };
  expect_none(Rule::kReadsCovered, without(without(seen.read_first, subject.constants()),
                                           set_of(footprint.may_read_first)));
  expect_none(Rule::kWritesCovered, without(seen.written, set_of(footprint.may_write)));
  if (seen.finding == kIdempotent || seen.finding == kNotIdempotent) {
    expect_none(Rule::kMustWrite, without(set_of(footprint.must_write), seen.written));
  }
  return row;
}

// A module that is loaded twice has its variables in two places.
std::string instance_of(const RecordedLaunch& recorded) {
  std::string key = recorded.ptx_path;
  for (const RecordedRange& range : recorded.ranges) {
    if (!range.name.empty()) key += fmt::format(" {}", raw(range.range.begin));
  }
  return key;
}

Status check(const std::string& folder, bool is_fast, std::optional<bench::Target> target) {
  const std::vector<RecordedLaunch> launches = REPRISE_TRY(bench::read_launches(folder));
  bench::RecordedSass sass;
  if (target) sass = REPRISE_TRY(bench::RecordedSass::of(folder, launches, *target));
  std::map<std::string, Subject> subjects;
  for (const RecordedLaunch& recorded : launches) {
    if (sass.rejections.contains(recorded.ptx_path)) {
      fmt::print("{}\tptxas: {}\t\t\n", recorded.number, sass.rejections.at(recorded.ptx_path));
      continue;
    }
    const std::string key = instance_of(recorded);
    if (!subjects.contains(key)) subjects.emplace(key, REPRISE_TRY(subject_of(recorded, sass)));
    const std::string path = fmt::format("{}/seen.{}", folder, recorded.number);
    const Row row =
        REPRISE_TRY((is_fast ? check_fast : check_fully)(subjects.at(key), recorded, path));
    fmt::print("{}\t{}\t{}\t{}", recorded.number, row.finding, name_of(row.verdict), row.reason);
    for (const auto& [rule, text] : row.violations) fmt::print("\t{}: {}", name_of(rule), text);
    fmt::print("\n");
  }
  return {};
}

Status run(std::span<char*> words) {
  const bool is_fast = !words.empty() && std::strcmp(words[0], "--fast") == 0;
  words = words.subspan(is_fast ? 1 : 0);
  if (words.size() == 1) return check(words[0], is_fast, std::nullopt);
  if (words.size() != 3) return Error{"usage: check_recording [--fast] FOLDER [ARCH LEVEL]"};
  return check(words[0], is_fast, REPRISE_TRY(bench::Target::parse(words[1], words[2])));
}

}  // namespace
}  // namespace reprise::soundness

int main(int argc, char** argv) {
  const reprise::Status status = reprise::soundness::run(std::span(argv, argc).subspan(1));
  if (!status) reprise::say("{}", status.error().text());
  return status ? 0 : 1;
}
