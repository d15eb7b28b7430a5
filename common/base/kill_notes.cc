#include "common/base/kill_notes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <string_view>

#include "common/base/shelf.h"

namespace reprise::kill_notes {
namespace {

using Path = std::array<char, 96>;
using Text = std::array<char, 2048>;

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;
  ~KeptErrno() { errno = value_; }

 private:
  int value_ = errno;
};

template <typename... Args>
Path path_of(fmt::format_string<Args...> format, Args&&... args) {
  Path path{};
  fmt::format_to_n(path.data(), path.size() - 1, format, std::forward<Args>(args)...);
  return path;
}

Path note(pid_t id, const char* what, pid_t detail = 0) {
  return path_of("{}{}/{}.{}.{}", shelf::kOwn, shelf::kKills, id, what, detail);
}

void leave(const Path& path) { mknod(path.data(), S_IFREG | S_IRUSR, 0); }
bool exists(const Path& path) { return access(path.data(), F_OK) == 0; }

// By the system calls, which no hook journals and no cancellation interrupts.
std::string_view read_into(Text& text, const Path& path) {
  const long fd = syscall(SYS_open, path.data(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  const long size = syscall(SYS_read, fd, text.data(), text.size());
  syscall(SYS_close, fd);
  return {text.data(), size < 0 ? 0 : static_cast<size_t>(size)};
}

// Takes a word from the front of `rest`. 0 if it is no number.
int take_number(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(rest.size(), word.size() + 1));
  int number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

struct Standing {
  pid_t parent = 0;
  pid_t group = 0;
  int wait_status = 0;  // From the moment at which it begins to die.
  int64_t processor_ticks = 0;
};

Standing standing_of(pid_t pid) {
  constexpr int kState = 3;  // The fields as proc(5) counts them. The one before is in brackets.
  constexpr int kParent = 4;
  constexpr int kGroup = 5;
  constexpr int kUserTime = 14;
  constexpr int kKernelTime = 15;
  constexpr int kExitCode = 52;
  Text text;
  std::string_view rest = read_into(text, path_of("/proc/{}/stat", pid));
  const size_t bracket = rest.rfind(") ");
  if (bracket == std::string_view::npos) return {};
  rest.remove_prefix(bracket + 2);
  std::array<int, kExitCode + 1> fields{};
  for (int field = kState; field <= kExitCode; ++field) fields[field] = take_number(rest);
  return {fields[kParent], fields[kGroup], fields[kExitCode],
          int64_t{fields[kUserTime]} + fields[kKernelTime]};
}

bool is_child_of_first_thread(pid_t parent) {
  Text text;
  std::string_view rest = read_into(text, path_of("/proc/{0}/task/{0}/children", parent));
  while (!rest.empty()) {
    if (take_number(rest) == getpid()) return true;
  }
  return false;
}

// 0 if it is no descriptor of a process that is still there.
pid_t process_of(int pidfd) {
  constexpr std::string_view kLabel = "\nPid:\t";
  Text text;
  std::string_view rest = read_into(text, path_of("/proc/self/fdinfo/{}", pidfd));
  const size_t label = rest.find(kLabel);
  if (label == std::string_view::npos) return 0;
  rest.remove_prefix(label + kLabel.size());
  return std::max(take_number(rest), 0);
}

// The kernel's own count is finer than what it shows, so near enough is enough.
bool has_used_its_time(pid_t pid, const Standing& standing) {
  constexpr double kTicksPerSecond = 100;
  constexpr double kNearEnough = 0.8;
  rlimit limit{};
  return prlimit(pid, RLIMIT_CPU, nullptr, &limit) == 0 &&
         static_cast<double>(standing.processor_ticks) >=
             kNearEnough * kTicksPerSecond * static_cast<double>(limit.rlim_max);
}

void note_kill(pid_t target) {
  // -1 takes the holder too, and so the rank.
  if (target <= 0) return leave(note(target == 0 ? getpgrp() : -target, "group"));
  // A kill that comes second does not make the first one meant.
  if (target != getpid() && standing_of(target).wait_status != SIGKILL) leave(note(target, "sent"));
}

void note_death_with_parent() {
  // The end of any other thread of the parent leaves no sign.
  const pid_t parent = getppid();
  if (!is_child_of_first_thread(parent)) return leave(note(getpid(), "sent"));
  leave(note(getpid(), "child", parent));
  leave(note(getpid(), "bound"));
}

}  // namespace

void note_system_call(long number, long a, long b, long c) {
  if (static_cast<int>(number == SYS_tgkill ? c : b) != SIGKILL) return;
  const KeptErrno kept;
  const auto first = static_cast<int>(a);
  if (number == SYS_kill || number == SYS_tgkill) note_kill(first);
  if (number == SYS_prctl && first == PR_SET_PDEATHSIG) note_death_with_parent();
  if (number != SYS_pidfd_send_signal) return;
  if (const pid_t pid = process_of(first); pid != 0) note_kill(pid);
}

bool was_struck(pid_t pid) {
  const KeptErrno kept;
  const Standing standing = standing_of(pid);
  if (standing.wait_status != SIGKILL || !exists(path_of("{}", shelf::kOwn))) return false;
  if (has_used_its_time(pid, standing)) return false;
  const bool outlived_parent =
      exists(note(pid, "bound")) && !exists(note(pid, "child", standing.parent));
  return !outlived_parent && !exists(note(pid, "sent")) && !exists(note(standing.group, "group"));
}

}  // namespace reprise::kill_notes
