#include "agent/sigterm.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace reprise {
namespace {

std::atomic<bool> had_one = false;
std::atomic<const char*> mark = nullptr;

void note(int /*signal*/) {
  const int saved_errno = errno;
  had_one = true;
  if (const char* path = mark) close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  errno = saved_errno;
}

}  // namespace

void catch_sigterm() {
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &term, nullptr);
}

void mark_sigterm_at(std::string path) {
  static std::string& kept = *new std::string(std::move(path));
  mark = kept.c_str();
}

bool has_had_sigterm() { return had_one; }

}  // namespace reprise
