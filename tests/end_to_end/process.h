// Runs commands as a user would. This process adopts orphans, so whatever a command starts stays
// among its descendants, and only those are ever signalled.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace reprise::end_to_end {

using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right);

struct Outcome {
  int status;  // 128 + the signal, if one ended it.
  std::string out;
  std::string err;
};

struct Surroundings {
  std::string directory;
  Words environment;          // NAME=value, beside a plain PATH and what leads to the GPU.
  bool unprivileged = false;  // As `nobody`, if the tests run as root.
};

class Process {
 public:
  Process(const Words& command, const Surroundings& surroundings);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // So far.
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  [[nodiscard]] bool ended() const;
  // Waits for these words on stderr, and is false if it ends without them.
  [[nodiscard]] bool says(const std::string& words) const;

  // A command that does not end in time fails the test, and all descendants are killed.
  Outcome wait();

 private:
  Fd out_;
  Fd err_;
  pid_t pid_;
};

struct Descendant {
  pid_t pid;
  pid_t parent;
  std::string program;  // The path of its executable.
};

// The live ones, parents before their children.
std::vector<Descendant> descendants();
// Those of them whose executable's name begins with `name`.
std::vector<pid_t> running(const std::string& name);
// Signals the first of those. False if there is none.
[[nodiscard]] bool signal_first(const std::string& name, int signal);
// As a power cut would: none of them sees another die.
void kill_descendants();

// Two minutes, or REPRISE_TEST_SECONDS.
std::chrono::seconds patience();
// Whether `condition` comes to hold within `limit`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::seconds limit = patience());

}  // namespace reprise::end_to_end
