#include "cli/analyze.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/binary/limits.h"
#include "analysis/explain/file_report.h"
#include "common/base/fd.h"
#include "common/base/log.h"

namespace reprise::cli {
namespace {

using explain::FileReport;
using explain::Idempotency;
using explain::KernelReport;

constexpr const char* kWhatToGive =
    "give a program, library, object file, archive, fatbin, cubin or PTX file";

Result<FileReport> report_on_pipe(int fd, const std::string& filter) {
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
  return explain::report_on(bytes_of(text), filter);
}

Result<FileReport> report_on_file(int fd, const std::string& filter) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return errno_error("cannot read it");
  if (S_ISFIFO(info.st_mode)) return report_on_pipe(fd, filter);
  if (S_ISDIR(info.st_mode)) return Error{"it is a directory", kWhatToGive};
  if (!S_ISREG(info.st_mode)) return Error{"it is not a regular file", kWhatToGive};
  if (info.st_size == 0) return Error{"it is empty", kWhatToGive};
  // Most of a large library is never looked at.
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return errno_error("cannot map it");
  Result<FileReport> report = explain::report_on({static_cast<std::byte*>(start), size}, filter);
  munmap(start, size);
  return report;
}

void print_json(const FileReport& report) {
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
                       {"source", kernel.source.empty() ? Json() : Json(kernel.source)}});
  }
  const Json all{{"kernels", std::move(kernels)}};
  std::puts(all.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

// Names and paths come from the file, and must not steer the terminal.
void print_line(std::string line) {
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  std::puts(line.c_str());
}

void print_kernel(const KernelReport& kernel) {
  const auto& [idempotency, clauses, reason] = kernel.explanation;
  print_line(kernel.source.empty() ? kernel.name : kernel.name + "  " + kernel.source);
  if (idempotency == Idempotency::kUnknown) return print_line("  not analysed: " + reason);
  if (idempotency != Idempotency::kConditional) {
    return print_line(fmt::format("  {} idempotent: {}", name_of(idempotency), reason));
  }
  for (size_t index = 0; index < clauses.size(); ++index) {
    print_line((index == 0 ? "  conditionally idempotent: if " : "    and ") + clauses[index]);
  }
  print_line("  otherwise: " + reason);
}

void print_text(const FileReport& report) {
  std::map<Idempotency, size_t> counts;
  for (const KernelReport& kernel : report.kernels) {
    print_kernel(kernel);
    print_line({});
    ++counts[kernel.explanation.idempotency];
  }
  print_line(
      fmt::format("{} kernel{}: {} always, {} conditionally and {} never idempotent; {} not "
                  "analysed",
                  report.kernels.size(), report.kernels.size() == 1 ? "" : "s",
                  counts[Idempotency::kAlways], counts[Idempotency::kConditional],
                  counts[Idempotency::kNever], counts[Idempotency::kUnknown]));
}

}  // namespace

Result<int> analyze(const AnalyzeFlags& flags) {
  // Opening a FIFO must not wait for a writer.
  const Result<Fd> file = open_file(flags.file, O_RDONLY | O_NONBLOCK);
  if (!file) return Error{file.error().cause, kWhatToGive};
  const Result<FileReport> report = report_on_file(file->get(), flags.kernel);
  if (!report) return report.error().within(flags.file);
  if (!report->kernels.empty() || report->failures.empty()) {
    (flags.json ? print_json : print_text)(*report);
    if (std::ferror(stdout) != 0) return errno_error("cannot write to stdout");
  }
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
