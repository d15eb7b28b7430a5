#include "coordinator/supervisor/report_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "checkpoint/catalog/event_log.h"
#include "common/base/log.h"
#include "common/protocol/job_paths.h"
#include "coordinator/supervisor/job_directory.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

Status check_writable(const std::string& flag, const std::string& file, const RunFlags& flags) {
  if (file.empty()) return {};
  const std::string what = "cannot write " + flag + " " + file;
  const char* remedy = "name a file in a writable directory";
  std::error_code error;
  if (belongs_to_job(file, flags.directory))
    return Error{what + ": the job keeps its own data there", "name another file"};
  if (fs::is_directory(file, error)) return Error{what + ": it is a directory", remedy};
  if (access(file.c_str(), W_OK) == 0) return {};
  if (errno != ENOENT) return errno_error(what, remedy);

  const auto normal = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error) / "";
  };
  const fs::path folder = normal(fs::absolute(file, error).parent_path());
  // The job's directory, and so its parents, are yet to be made.
  const bool coming = normal(flags.directory).string().starts_with(folder.string());
  if (access(folder.c_str(), W_OK | X_OK) == 0 || (errno == ENOENT && coming)) return {};
  return errno_error(what, remedy);
}

Result<Fd> create(const std::string& file) {
  // Opening /dev/stdout again would cut off what the job has printed to a file.
  for (const int own : {STDOUT_FILENO, STDERR_FILENO}) {
    std::error_code error;
    if (fs::equivalent(file, "/proc/self/fd/" + std::to_string(own), error)) return Fd(dup(own));
  }
  return open_file(file, O_WRONLY | O_CREAT | O_TRUNC, 0666);
}

// The job's directory has all that the file would hold, even once the job has finished.
Error unwritten(const char* flag, const Error& why) {
  return {why.within(flag).cause, "make room or name another file, and run the same command again"};
}

Status write_summary(const std::string& file, const JobHistory& history) {
  const Fd out = REPRISE_TRY(create(file));
  return write_all(out.get(), bytes_of(format_summary(history)));
}

Status write_verdicts(const std::string& file, const JobPaths& paths, uint32_t ranks,
                      uint64_t launches) {
  const Fd out = REPRISE_TRY(create(file));
  std::string lines;
  uint64_t count = 0;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    std::ifstream in(paths.verdict_file(rank));
    // A killed rank may have left half a line, which ends at the end of the file.
    for (std::string line; std::getline(in, line) && !in.eof();) {
      ++count;
      lines.append(line).push_back('\n');
      if (lines.size() < kMiB) continue;
      REPRISE_TRY(write_all(out.get(), bytes_of(lines)));
      lines.clear();
    }
    if (in.bad()) return Error{"cannot read " + paths.verdict_file(rank)};
  }
  if (count < launches) {
    say("--verdicts has {} of the job's {} launches; give it to every run of the job", count,
        launches);
  }
  return write_all(out.get(), bytes_of(lines));
}

}  // namespace

Status check_report_files(const RunFlags& flags) {
  REPRISE_TRY(check_writable("--summary", flags.summary_file, flags));
  std::error_code error;
  // It is replaced again and again.
  if (const auto kind = fs::symlink_status(flags.metrics_file, error);
      fs::exists(kind) && !fs::is_regular_file(kind))
    return Error{"--metrics " + flags.metrics_file + " is not a plain file", "name one"};
  REPRISE_TRY(check_writable("--metrics", flags.metrics_file, flags));
  return check_writable("--verdicts", flags.verdicts_file, flags);
}

Status write_report_files(const RunFlags& flags, const std::string& job_directory, uint32_t ranks,
                          const JobHistory& history) {
  if (!flags.summary_file.empty()) {
    const Status written = write_summary(flags.summary_file, history);
    if (!written) return unwritten("--summary", written.error());
  }
  if (!flags.verdicts_file.empty()) {
    const Status written =
        write_verdicts(flags.verdicts_file, JobPaths(job_directory), ranks, history.launches.total);
    if (!written) return unwritten("--verdicts", written.error());
  }
  return {};
}

}  // namespace reprise
