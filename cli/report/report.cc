#include "cli/report/report.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "cli/report/levelled.h"
#include "cli/report/timeline.h"
#include "common/base/function_ref.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOtherFile = "name another file";

fs::path resolved(const std::string& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error), error);
}

bool belongs_to_profile(const std::string& path, const std::string& directory) {
  const fs::path inside = resolved(path).lexically_relative(resolved(directory));
  return holds_a_profile(directory) && !inside.empty() &&
         (inside == "profile.json" || *inside.begin() == "runs");
}

Status check_file(const std::string& directory, const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return Error{path + " is a directory", kOtherFile};
  if (belongs_to_job(path, directory) || belongs_to_profile(path, directory))
    return Error{path + " belongs to the job", kOtherFile};
  const std::string checked =
      fs::exists(path, error) ? fs::path(path) : fs::absolute(path, error).parent_path();
  if (access(checked.c_str(), W_OK) != 0) return errno_error("cannot write " + path, kOtherFile);
  return {};
}

Status write_to(const std::string& path, FunctionRef<void(std::FILE*)> write) {
  if (path.empty()) {
    write(stdout);
    return std::ferror(stdout) != 0 ? errno_error("cannot write to stdout") : Status();
  }
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return errno_error("cannot write " + path, kOtherFile);
  write(file);
  const bool failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || failed) return errno_error("cannot write " + path, kOtherFile);
  return {};
}

Result<JobProfile> describe(const std::string& directory, Document& document) {
  if (holds_a_profile(directory) && !read_job_identity(directory))
    return describe_profile(directory, document);
  JobProfile job = REPRISE_TRY(JobProfile::load(directory));
  add_job(job, document);
  add_trace(job, document);
  return job;
}

}  // namespace

Status check_report_flags(const std::string& directory, const ReportFlags& flags) {
  if (flags.json + (flags.page == "") + (flags.trace == "") > 1)
    return Error{"only one of --json, --html and --trace can go to stdout",
                 "give the others a file"};
  if (flags.page && flags.trace && resolved(*flags.page) == resolved(*flags.trace))
    return Error{"--html and --trace name the same file", kOtherFile};
  for (const std::string& path : {flags.page.value_or(""), flags.trace.value_or("")}) {
    if (!path.empty()) REPRISE_TRY(check_file(directory, path));
  }
  return {};
}

Result<int> report(const std::string& directory, const ReportFlags& flags) {
  REPRISE_TRY(check_report_flags(directory, flags));
  Document document;
  const JobProfile job = REPRISE_TRY(describe(directory, document));
  if (flags.page)
    REPRISE_TRY(
        write_to(*flags.page, [&](std::FILE* out) { write_page(job, json_text(document), out); }));
  if (flags.trace)
    REPRISE_TRY(write_to(*flags.trace, [&](std::FILE* out) { write_perfetto_trace(job, out); }));
  if (flags.page == "" || flags.trace == "") return 0;
  const std::string text = flags.json ? json_text(document, 2) + "\n" : as_text(document);
  REPRISE_TRY(write_to("", [&](std::FILE* out) { std::fputs(text.c_str(), out); }));
  return 0;
}

}  // namespace reprise::cli
