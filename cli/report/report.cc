#include "cli/report/report.h"

#include "cli/report/levelled.h"
#include "cli/report/output_file.h"
#include "cli/report/timeline.h"

namespace reprise::cli {
namespace {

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
    return Error{"--html and --trace name the same file", "name another file"};
  for (const std::string& path : {flags.page.value_or(""), flags.trace.value_or("")}) {
    if (!path.empty()) REPRISE_TRY(check_output_file(directory, path));
  }
  return {};
}

Result<int> report(const std::string& directory, const ReportFlags& flags) {
  REPRISE_TRY(check_report_flags(directory, flags));
  Document document;
  const JobProfile job = REPRISE_TRY(describe(directory, document));
  if (flags.page)
    REPRISE_TRY(write_output(*flags.page,
                             [&](std::FILE* out) { write_page(job, json_text(document), out); }));
  if (flags.trace)
    REPRISE_TRY(
        write_output(*flags.trace, [&](std::FILE* out) { write_perfetto_trace(job, out); }));
  if (flags.page == "" || flags.trace == "") return 0;
  const std::string text = flags.json ? json_text(document, 2) + "\n" : as_text(document);
  REPRISE_TRY(write_output("", text));
  return 0;
}

}  // namespace reprise::cli
