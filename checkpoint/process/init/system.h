// Descriptors, children and namespaces, for a single-threaded init that has every signal blocked.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "checkpoint/process/process_tree.h"
#include "common/base/kill_notes.h"

namespace reprise::init {

using kill_notes::kHolderPid;

// Gives the mount namespace a /proc of its own. Returns an empty tmpfs that is mounted nowhere.
Result<Fd> mount_private_file_systems();

// Makes the next process id the first free one after `pid`.
Status set_last_pid(pid_t pid);

Status close_all_but(const std::vector<int>& kept);

// Turns a child into `argv`, with only `pipes` and /dev/null open and all signals as at boot. If
// that fails it writes errno to `report_fd`, which is close-on-exec, and exits.
[[noreturn]] void execute(const std::vector<std::string>& argv,
                          const std::vector<std::string>& environment,
                          std::vector<InheritedPipe> pipes, int report_fd,
                          bool ignores_sigterm = false);

// Waits until every writer has closed `report`, and tells whether `program` was executed.
Status await_execution(Pipe report, const std::string& program, Deadline deadline);

// Whether a process of the namespace has been killed from outside, and is not yet reaped.
[[nodiscard]] bool holds_a_struck_process();

// For a subreaper with no namespace to do this for it.
void kill_descendants();

}  // namespace reprise::init
