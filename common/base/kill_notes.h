// Tells a SIGKILL that one process of a rank meant for another from one that is a fault: the OOM
// killer's, an operator's, or a process's own. Whoever sends one first leaves an empty file in the
// shelf's kills/, whose name starts with the id of the process or group that it is about.
//
// For processes inside the tree. All of it is safe in a signal handler, and keeps errno.
#pragma once

#include <sys/types.h>

namespace reprise::kill_notes {

// The root of a tree's image. The rank ends when it does.
//
// Once process ids wrap around, the kernel hands out none below 300 either. Starting the holder
// above them keeps those free for the CRIU that restores it.
inline constexpr pid_t kHolderPid = 301;

// Before a system call, given its first arguments. Notes a SIGKILL that it sends to others, or that
// it asks for at the death of the caller's parent.
void note_system_call(long number, long a, long b, long c);

// Whether `pid` is dying, or has died and is not yet reaped, by a SIGKILL that nobody noted. Never
// so outside a tree that has a shelf.
[[nodiscard]] bool was_struck(pid_t pid);

}  // namespace reprise::kill_notes
