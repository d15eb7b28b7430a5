#include "agent/process_signs.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "common/base/directory.h"
#include "common/base/files.h"

namespace reprise {
namespace {

constexpr std::string_view kOwnThreadName = "(reprise)";

// A file of a thread that has just gone is empty.
std::string contents_of(const std::string& path) {
  Result<std::string> text = read_file(path);
  return text ? text.take() : "";
}

bool may_wake(const std::string& call_text) {
  std::istringstream words(call_text);
  long call = -1;
  std::array<std::string, 4> arguments;
  words >> call;
  for (std::string& argument : arguments) words >> argument;
  switch (call) {
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
      return false;
    case SYS_futex:
      return arguments[3] != "0x0";
    default:
      return true;
  }
}

void add_thread(const std::string& folder, bool is_main, ProcessSigns& signs) {
  const std::string stat = contents_of(folder + "/stat");
  const size_t name_end = stat.rfind(')') + 1;
  if (name_end == 0 || (!is_main && stat.substr(0, name_end).ends_with(kOwnThreadName))) return;
  std::istringstream fields(stat.substr(name_end));
  char state = 0;
  fields >> state;
  constexpr int kFieldsBeforeTimes = 10;
  std::string passed;
  for (int i = 0; i < kFieldsBeforeTimes; ++i) fields >> passed;
  const std::chrono::nanoseconds tick =
      std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  // Its own in user and kernel mode, and then those of the children that its process has reaped.
  for (int64_t i = 0, ticks = 0; i < (is_main ? 4 : 2) && fields >> ticks; ++i)
    signs.processor_time += ticks * tick;

  std::istringstream io(contents_of(folder + "/io"));
  for (uint64_t bytes = 0; io >> passed >> bytes;) {
    if (passed == "rchar:" || passed == "wchar:") signs.moved_bytes += bytes;
  }
  signs.stopped |= state == 'T';
  signs.busy |= state == 'D' || state == 't';
  // NVIDIA's libraries keep threads that poll for ever.
  if (!is_main &&
      (stat.find(" (cuda") != std::string::npos || stat.find(" (NCCL") != std::string::npos))
    return;
  signs.sleeps |= state == 'R' || (state == 'S' && may_wake(contents_of(folder + "/syscall")));
}

}  // namespace

ProcessSigns read_process_signs(const std::string& proc_folder) {
  ProcessSigns signs;
  const Result<std::vector<std::string>> processes = list_directory(proc_folder);
  if (!processes) return {.busy = true};
  for (const std::string& process : *processes) {
    if (std::atoi(process.c_str()) <= 1) continue;
    const std::string tasks = fmt::format("{}/{}/task/", proc_folder, process);
    const Result<std::vector<std::string>> threads = list_directory(tasks);
    for (size_t i = 0; threads && i < threads->size(); ++i)
      add_thread(tasks + (*threads)[i], (*threads)[i] == process, signs);
  }
  return signs;
}

}  // namespace reprise
