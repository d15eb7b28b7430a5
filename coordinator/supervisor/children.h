// The supervisor's child processes, and the signals that it is sent.
//
// Each child has its own session, so a terminal's signals reach only us, and is signalled when we
// die. Orphans of our descendants become our children, so none can outlast end_all().
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace reprise {

struct ChildSpec {
  std::vector<std::string> argv;         // argv[0] is a path.
  std::vector<std::string> environment;  // NAME=value, over our own. NAME alone takes one away.
  std::vector<int> blocked_signals;
  std::map<int, int> descriptors;  // Each key becomes a copy of our descriptor.
  int death_signal = SIGKILL;
  std::string directory;      // Empty for ours.
  std::optional<uid_t> user;  // Also its only group. This takes root.
};

class Children {
 public:
  // From now on, SIGTERM, SIGHUP and SIGINT only ask for a stop.
  static Result<Children> watch();

  Result<pid_t> start(const ChildSpec& spec);
  // Does nothing to a child that has ended.
  void signal(pid_t child, int number) const;

  // Sleeps until a signal comes, a child ends, `fd` is readable, or the deadline.
  void wait(Deadline deadline, int fd = -1);
  // As a shell would give it. Nothing while the child lives.
  [[nodiscard]] std::optional<int> status_of(pid_t child) const;
  // Whether it ended before the deadline, and before a second SIGINT.
  bool wait_for(pid_t child, Deadline deadline);

  // Each of these returns early once a stop has been asked for.
  void wait_unless_stopped(pid_t child, Deadline deadline);
  void sleep_unless_stopped(Deadline deadline);
  // Kills what we have started, and all its descendants, and waits until they are gone.
  Status end_all();

  [[nodiscard]] bool stop_asked() const { return stop_asked_; }
  [[nodiscard]] bool interrupted_twice() const { return interrupts_ > 1; }

 private:
  Fd signals_;
  std::set<pid_t> inherited_;  // Children of whoever exec'd us.
  std::map<pid_t, std::optional<int>> started_;
  bool stop_asked_ = false;
  int interrupts_ = 0;
};

}  // namespace reprise
