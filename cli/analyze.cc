#include "cli/analyze.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "analysis/binary/limits.h"
#include "analysis/explain/file_report.h"
#include "analysis/explain/tally.h"
#include "common/base/fd.h"
#include "common/base/log.h"
#include "common/base/progress.h"

namespace reprise::cli {
namespace {

using explain::FileReport;
using explain::Idempotency;
using explain::KernelReport;
using explain::Request;

constexpr const char* kWhatToGive =
    "give a program, library, object file, archive, fatbin, cubin or PTX file";

Result<uint64_t> parse_number(const char* flag, const std::string& text, uint64_t least) {
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure == std::errc() && *end == '\0' && number >= least) return number;
  return Error{fmt::format("{} cannot be `{}`", flag, text),
               fmt::format("give a whole number from {} up", least)};
}

Result<Request> request_of(const AnalyzeFlags& flags) {
  const std::map<std::string, explain::Analysis> analyses{{"auto", explain::Analysis::kAuto},
                                                          {"ptx", explain::Analysis::kPtx},
                                                          {"sass", explain::Analysis::kSass}};
  if (!analyses.contains(flags.analysis)) {
    return Error{fmt::format("--analysis cannot be `{}`", flags.analysis),
                 "give auto, ptx or sass"};
  }
  Request request{.filter = flags.kernel, .times_each = flags.time};
  request.choice.analysis = analyses.at(flags.analysis);
  if (!flags.arch.empty()) request.choice.gpu = REPRISE_TRY(explain::parse_gpu(flags.arch));
  if (!flags.sample.empty())
    request.sample = REPRISE_TRY(parse_number("--sample", flags.sample, 1));
  request.seed = REPRISE_TRY(parse_number("--seed", flags.seed, 0));
  if (request.choice.analysis == explain::Analysis::kSass && !request.disassembler) {
    return request.disassembler.error().within("machine code cannot be analysed");
  }
  request.workers.threads = flags.time ? 1 : explain::usable_cores();
  request.workers.progress = std::bind_front(&ProgressLine::show, ProgressLine());
  return request;
}

double seconds_of(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

Result<FileReport> report_on_pipe(int fd, const Request& request) {
  std::string text;
  std::string part(kMiB, '\0');
  if (fcntl(fd, F_SETFL, 0) != 0) return errno_error("cannot read it");
  while (const ssize_t size = read(fd, part.data(), part.size())) {
    if (size < 0) return errno_error("cannot read it");
    if (text.append(part, 0, size).size() > binary::kMaxPtxBytes) {
      return Error{fmt::format("the pipe holds over {} MiB", binary::kMaxPtxBytes / kMiB),
                   "save it as a file"};
    }
  }
  if (text.empty()) return Error{"it is empty", kWhatToGive};
  return explain::report_on(bytes_of(text), request);
}

Result<FileReport> report_on_file(int fd, const Request& request) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return errno_error("cannot read it");
  if (S_ISFIFO(info.st_mode)) return report_on_pipe(fd, request);
  if (S_ISDIR(info.st_mode)) return Error{"it is a directory", kWhatToGive};
  if (!S_ISREG(info.st_mode)) return Error{"it is not a regular file", kWhatToGive};
  if (info.st_size == 0) return Error{"it is empty", kWhatToGive};
  // Most of a large library is never looked at.
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return errno_error("cannot map it");
  Result<FileReport> report = explain::report_on({static_cast<std::byte*>(start), size}, request);
  munmap(start, size);
  return report;
}

void print_json(const FileReport& report, const Request& request) {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (const KernelReport& kernel : report.kernels) {
    const explain::Explanation& explanation = kernel.explanation;
    kernels.push_back({{"name", kernel.name},
                       {"analysed", explanation.idempotency != Idempotency::kUnknown},
                       {"condition", explanation.condition()},
                       {"reason", explanation.reason},
                       {"idempotent", name_of(explanation.idempotency)},
                       {"mangled", kernel.mangled},
                       {"targets", kernel.targets},
                       {"source", kernel.source.empty() ? Json() : Json(kernel.source)},
                       {"code", kernel.listing == Listing::kPtx ? "ptx" : "sass"},
                       {"arch", kernel.arch},
                       {"seconds", kernel.time ? Json(seconds_of(*kernel.time)) : Json()}});
  }
  Json unknown = Json::array();
  for (const auto& [kind, count, example] : explain::tally_unknown(report.kernels)) {
    unknown.push_back({{"reason", kind}, {"kernels", count}, {"example", example}});
  }
  Json all{{"kernels", std::move(kernels)}, {"unknown", std::move(unknown)}, {"sample", nullptr}};
  if (report.sampled_from) all["sample"] = {{"of", *report.sampled_from}, {"seed", request.seed}};
  all["modules"] = {{"all", report.modules.all},
                    {"without_code", report.modules.without_code},
                    {"only_ptx", report.modules.only_ptx}};
  std::puts(all.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

// Names and paths come from the file, and must not steer the terminal.
void print_line(std::string line) {
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  std::puts(line.c_str());
}

void print_kernel(const KernelReport& kernel) {
  const auto& [idempotency, clauses, reason] = kernel.explanation;
  const std::string& place = kernel.listing == Listing::kPtx ? kernel.source : kernel.arch;
  print_line(kernel.name + (place.empty() ? "" : "  " + place) +
             (kernel.time ? fmt::format("  {:.3f} s", seconds_of(*kernel.time)) : ""));
  if (idempotency == Idempotency::kUnknown) return print_line("  not analysed: " + reason);
  if (idempotency != Idempotency::kConditional) {
    return print_line(fmt::format("  {} idempotent: {}", name_of(idempotency), reason));
  }
  for (size_t index = 0; index < clauses.size(); ++index) {
    print_line((index == 0 ? "  conditionally idempotent: if " : "    and ") + clauses[index]);
  }
  print_line("  otherwise: " + reason);
}

void print_tally(const FileReport& report) {
  const std::vector<explain::ReasonCount> counts = explain::tally_unknown(report.kernels);
  if (counts.empty()) return;
  print_line("Why kernels were not analysed:");
  for (const auto& count : counts) print_line(fmt::format("{:7}  {}", count.kernels, count.kind));
  print_line({});
}

void print_text(const FileReport& report, const Request& request) {
  std::map<Idempotency, size_t> counts;
  for (const KernelReport& kernel : report.kernels) {
    print_kernel(kernel);
    print_line({});
    ++counts[kernel.explanation.idempotency];
  }
  print_tally(report);
  if (report.sampled_from) {
    print_line(fmt::format("A sample of the {} kernels, with --seed {}", *report.sampled_from,
                           request.seed));
  }
  print_line(
      fmt::format("{} kernel{}: {} always, {} conditionally and {} never idempotent; {} not "
                  "analysed",
                  report.kernels.size(), report.kernels.size() == 1 ? "" : "s",
                  counts[Idempotency::kAlways], counts[Idempotency::kConditional],
                  counts[Idempotency::kNever], counts[Idempotency::kUnknown]));
}

void say_what_is_lost(const FileReport& report, const Request& request) {
  if (report.modules.only_ptx > 0) {
    say("left out {} of {} modules, which have only PTX; --analysis auto takes them too",
        report.modules.only_ptx, report.modules.all);
  }
  const auto unread = std::ranges::count(report.kernels, Listing::kSass, &KernelReport::listing);
  if (unread == 0 || request.disassembler || request.choice.analysis == explain::Analysis::kPtx) {
    return;
  }
  say("the machine code of {} kernel{} was not analysed: {}", unread, unread == 1 ? "" : "s",
      request.disassembler.error().text());
}

}  // namespace

Result<int> analyze(const AnalyzeFlags& flags) {
  const Request request = REPRISE_TRY(request_of(flags));
  // Opening a FIFO must not wait for a writer.
  const Result<Fd> file = open_file(flags.file, O_RDONLY | O_NONBLOCK);
  if (!file) return Error{file.error().cause, kWhatToGive};
  const Result<FileReport> report = report_on_file(file->get(), request);
  if (!report) return report.error().within(flags.file);
  if (!report->kernels.empty() || report->failures.empty()) {
    (flags.json ? print_json : print_text)(*report, request);
    if (std::ferror(stdout) != 0)
      return errno_error("cannot write to stdout", "send it somewhere else");
  }
  say_what_is_lost(*report, request);
  for (const Error& failure : report->failures) {
    if (&failure == &report->failures.back()) return failure.within(flags.file);
    say_line(failure.within(flags.file).text());
  }
  if (report->kernels.empty() && flags.kernel.empty()) {
    say("{} has no kernels; if it launches some, analyze the library that holds them", flags.file);
  } else if (report->kernels.empty()) {
    say("no kernel in {} has `{}` in its name", flags.file, flags.kernel);
  }
  return 0;
}

}  // namespace reprise::cli
