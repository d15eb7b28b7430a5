// fuzz FIRST COUNT FILE...: gives `analyze` the damaged copies of the files that have these
// numbers. A sanitizer ends it at the first fault, and the input is then left in ./fuzz-failure.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "analysis/explain/file_report.h"
#include "analysis/explain/tally.h"
#include "common/base/files.h"
#include "tests/fuzz/mutator.h"

extern "C" void __sanitizer_set_death_callback(void (*callback)());

// An abort is a fault too, and so is taking more memory at once than a whole module may.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "handle_abort=1:max_allocation_size_mb=1024:hard_rss_limit_mb=4096";
}
// The two runtimes keep separate callbacks, so this one leaves the dying to the other.
extern "C" [[gnu::visibility("default")]] const char* __ubsan_default_options() {
  return "print_stacktrace=1:abort_on_error=1";
}

namespace reprise::fuzz {
namespace {

struct Input {
  uint64_t number = 0;
  Bytes bytes;  // With no spare room, so that a read past its end is caught.
} current;

void keep_input() {
  const bool kept = publish_file("./fuzz-failure", current.bytes).ok();
  fmt::print(stderr, "input {} failed{}\n", current.number, kept ? "; see ./fuzz-failure" : "");
}

struct Tally {
  uint64_t refused = 0;
  uint64_t listed = 0;
  uint64_t analysed = 0;
  std::pair<double, uint64_t> slowest;  // Seconds of CPU time, and the input.
};

void try_current(Tally& tally) {
  const std::clock_t start = std::clock();
  // Cubins are parsed, but NVIDIA's program is not what is tested.
  explain::Request request{.disassembler = Error{"there is no disassembler"}};
  if (current.number % 5 == 0) request.choice.gpu = 80;
  const Result<explain::FileReport> report = explain::report_on(current.bytes, request);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  tally.slowest = std::max(tally.slowest, {seconds, current.number});
  if (!report || !report->failures.empty()) {
    const Error& error = report ? report->failures.front() : report.error();
    REPRISE_CHECK(!error.cause.empty() && !error.remedy.empty());
    ++tally.refused;
    return;
  }
  ++tally.listed;
  for (const explain::KernelReport& kernel : report->kernels) {
    REPRISE_CHECK(!kernel.explanation.reason.empty());
    tally.analysed += kernel.explanation.idempotency != explain::Idempotency::kUnknown;
  }
  for (const explain::ReasonCount& count : explain::tally_unknown(report->kernels)) {
    REPRISE_CHECK(!count.kind.empty());
  }
}

Result<int> run(const std::vector<std::string>& words) {
  if (words.size() < 3) return Error{"too few arguments", "run it as `fuzz FIRST COUNT FILE...`"};
  std::vector<Mutator> files;
  for (const std::string& path : std::span(words).subspan(2)) {
    std::string file = REPRISE_TRY(read_file(path));
    files.emplace_back(std::move(file));
  }
  const uint64_t first = std::strtoull(words[0].c_str(), nullptr, 10);
  const uint64_t count = std::strtoull(words[1].c_str(), nullptr, 10);
  __sanitizer_set_death_callback(keep_input);
  Tally tally;
  for (uint64_t number = first; number < first + count; ++number) {
    const std::string damaged = files[number % files.size()].damaged(number);
    current = {number, Bytes(bytes_of(damaged).begin(), bytes_of(damaged).end())};
    try_current(tally);
  }
  fmt::print("{} refused, {} listed, {} kernels analysed; the slowest was input {}, in {:.2f} s\n",
             tally.refused, tally.listed, tally.analysed, tally.slowest.second,
             tally.slowest.first);
  if (count >= 100 && std::min(tally.refused, tally.analysed) < count / 10) {
    return Error{"too few inputs were refused, or too few reached the analysis"};
  }
  return 0;
}

}  // namespace
}  // namespace reprise::fuzz

int main(int argc, char** argv) {
  const reprise::Result<int> status = reprise::fuzz::run({argv + 1, argv + argc});
  if (!status) fmt::print(stderr, "{}\n", status.error().text());
  return status ? *status : 1;
}
