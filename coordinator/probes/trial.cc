#include "coordinator/probes/trial.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "common/base/files.h"

namespace reprise {
namespace {

constexpr size_t kQuotedLines = 3;

Status run(Children& children, ChildSpec& spec, OnStop on_stop, Trial& trial) {
  const Fd nothing = REPRISE_TRY(open_file("/dev/null", O_RDONLY));
  const Fd out = REPRISE_TRY(make_memory_file("stdout", 0));
  const Fd err = REPRISE_TRY(make_memory_file("stderr", 0));
  spec.descriptors = {
      {STDIN_FILENO, nothing.get()}, {STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}};
  const pid_t child = REPRISE_TRY(children.start(spec));
  const Deadline deadline = Clock::now() + trial.limit;
  while (!children.status_of(child) && (on_stop == OnStop::kGoOn || !children.stop_asked()) &&
         Clock::now() < deadline)
    children.wait(deadline);
  trial.status = children.status_of(child);
  REPRISE_TRY(children.end_all());
  trial.out = REPRISE_TRY(read_file(fmt::format("/proc/self/fd/{}", out.get())));
  trial.err = REPRISE_TRY(read_file(fmt::format("/proc/self/fd/{}", err.get())));
  trial.out.erase(trial.out.find_last_not_of('\n') + 1);
  return {};
}

}  // namespace

std::string Trial::complaint() const {
  std::vector<std::string> parts;
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("reprise: ")) line.erase(0, std::strlen("reprise: "));
    const bool routine = line.starts_with("injected ") || line.starts_with("setting ") ||
                         line.starts_with("relaunch from ") || line.ends_with(" never fired") ||
                         line.find(" ended with status ") != std::string::npos;
    if (routine || line.find_first_not_of("- ") == std::string::npos) continue;
    if (parts.size() == kQuotedLines) parts.erase(parts.begin());
    parts.push_back(std::move(line));
  }
  // NCCL logs to stdout.
  if (const size_t warning = out.find("NCCL WARN"); warning != std::string::npos) {
    parts.push_back(out.substr(warning, out.find('\n', warning) - warning));
  }
  if (!status) {
    parts.insert(parts.begin(), fmt::format("{} {} s", kLateWords, limit.count()));
  } else if (*status > 128 && sigabbrev_np(*status - 128) != nullptr) {
    parts.insert(parts.begin(), fmt::format("it crashed with SIG{}", sigabbrev_np(*status - 128)));
  } else if (parts.empty()) {
    parts.push_back(fmt::format("it ended with status {}", *status));
  }
  return fmt::format("{}", fmt::join(parts, " | "));
}

Trial attempt(Children& children, ChildSpec spec, std::chrono::seconds limit, OnStop on_stop) {
  Trial trial{.limit = limit};
  if (const Status ran = run(children, spec, on_stop, trial); !ran) {
    trial.status = EXIT_FAILURE;
    trial.err = ran.error().text();
  }
  return trial;
}

}  // namespace reprise
