// fuzz FIRST COUNT FILE...: gives `analyze` the damaged copies of the files that have these
// numbers. The listings of a cubin's kernels are damaged too, and lowered. A sanitizer ends it at
// the first fault, and the input is then left in ./fuzz-failure.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "analysis/binary/sass.h"
#include "analysis/explain/file_report.h"
#include "analysis/explain/tally.h"
#include "analysis/summary/cubin_analysis.h"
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

// A cubin, disassembled once.
struct Listings {
  binary::Cubin cubin;
  std::map<std::string, std::string> texts;
};

Result<Listings> listings_of(binary::Cubin cubin, ByteView bytes) {
  std::vector<uint32_t> symbols;
  symbols.reserve(cubin.kernels.size());
  for (const binary::Cubin::Kernel& kernel : cubin.kernels) symbols.push_back(kernel.symbol);
  const binary::Disassembler disassembler = REPRISE_TRY(binary::Disassembler::find());
  const std::string text = REPRISE_TRY(disassembler.list(bytes, symbols));
  return Listings{std::move(cubin), sass::split_listing(text)};
}

void set_current(uint64_t number, const std::string& damaged) {
  current = {number, Bytes(bytes_of(damaged).begin(), bytes_of(damaged).end())};
}

void try_listing(const Listings& listings, uint64_t number, Tally& tally) {
  const auto& kernels = listings.cubin.kernels;
  const binary::Cubin::Kernel& kernel = kernels[std::mt19937_64(~number)() % kernels.size()];
  set_current(number, damaged_listing(listings.texts.at(kernel.name), number));
  std::ignore = sass::split_listing(text_of(current.bytes));
  const KernelSummary summary = summarize_listing(listings.cubin, kernel, text_of(current.bytes));
  REPRISE_CHECK(KernelSummary::parse(summary.serialize()).ok());
  const explain::Explanation explanation =
      explain::explain(summary, explain::ArgumentNames(kernel, summary.tensor_maps));
  REPRISE_CHECK(!explanation.reason.empty());
  ++(explanation.idempotency == explain::Idempotency::kUnknown ? tally.refused : tally.analysed);
}

void try_file(const Mutator& file, uint64_t number, Tally& tally) {
  set_current(number, file.damaged(number));
  // Cubins are parsed, but NVIDIA's program is not what is tested.
  explain::Request request{.disassembler = Error{"there is no disassembler"}};
  if (current.number % 5 == 0) request.choice.gpu = 80;
  const Result<explain::FileReport> report = explain::report_on(current.bytes, request);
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
  std::vector<Listings> listings;
  for (const std::string& path : std::span(words).subspan(2)) {
    std::string file = REPRISE_TRY(read_file(path));
    Result<binary::Cubin> cubin = binary::Cubin::parse(bytes_of(file));
    if (cubin && !cubin->kernels.empty()) {
      listings.push_back(REPRISE_TRY(listings_of(cubin.take(), bytes_of(file))));
    }
    files.emplace_back(std::move(file));
  }
  const uint64_t first = std::strtoull(words[0].c_str(), nullptr, 10);
  const uint64_t count = std::strtoull(words[1].c_str(), nullptr, 10);
  __sanitizer_set_death_callback(keep_input);
  Tally tally;
  for (uint64_t number = first; number < first + count; ++number) {
    const std::clock_t start = std::clock();
    const size_t index = number % (files.size() + listings.size());
    if (index < files.size()) {
      try_file(files[index], number, tally);
    } else {
      try_listing(listings[index - files.size()], number, tally);
    }
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    tally.slowest = std::max(tally.slowest, {seconds, number});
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
