#include "coordinator/service/event_hook.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "checkpoint/catalog/event_log.h"
#include "common/base/log.h"
#include "common/base/spawn.h"

namespace reprise::coordinator {
namespace {

constexpr std::chrono::seconds kLimit{30};
constexpr std::chrono::milliseconds kPoll{5};
constexpr size_t kMostWaiting = 1000;

}  // namespace

EventHook::EventHook(std::string command, std::string job_directory)
    : command_(std::move(command)), job_directory_(std::move(job_directory)) {}

void EventHook::post(const JobEvent& event) {
  if (command_.empty()) return;
  if (waiting_ >= kMostWaiting) return warn_once("is too slow, and misses events");
  ++waiting_;
  worker_.run([this, event] {
    if (const Status ran = run(event); !ran) warn_once(ran.error().text());
    --waiting_;
  });
}

void EventHook::drain(bool in_a_hurry) {
  constexpr std::chrono::seconds kShortLimit{2};
  if (!worker_.wait_idle(Clock::now() + (in_a_hurry ? kShortLimit : kLimit)))
    say("the --on-event command has not got through the last {} event(s)", waiting_.load());
}

Status EventHook::run(const JobEvent& event) const {
  // A file, so that a command which does not read it holds nothing up.
  const Fd input = REPRISE_TRY(make_memory_file("event", 0));
  REPRISE_TRY(write_all(input.get(), bytes_of(format_event(event) + "\n")));
  lseek(input.get(), 0, SEEK_SET);
  // Its stdout is our stderr, since ours is the job's.
  const pid_t child =
      REPRISE_TRY(spawn({"/usr/bin/env", fmt::format("REPRISE_EVENT={}", name_of(event.kind)),
                         "REPRISE_DIR=" + job_directory_, "/bin/sh", "-c", command_},
                        {input.get(), STDERR_FILENO, STDERR_FILENO}));
  int status = 0;
  for (const Deadline limit = Clock::now() + kLimit; waitpid(child, &status, WNOHANG) == 0;) {
    if (Clock::now() >= limit) {
      kill(-child, SIGKILL);
      waitpid(child, &status, 0);
      return Error{fmt::format("was killed after {} s", kLimit.count())};
    }
    std::this_thread::sleep_for(kPoll);
  }
  if (status == 0) return {};
  return Error{fmt::format("ended with status {}",
                           WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status))};
}

void EventHook::warn_once(const std::string& trouble) {
  if (!has_warned_.exchange(true)) say("the --on-event command {}; the job goes on", trouble);
}

}  // namespace reprise::coordinator
