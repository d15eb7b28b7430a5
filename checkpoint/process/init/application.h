// Starts the application under its holder.
//
// CRIU dumps one process and its descendants. The holder is that process: it adopts whatever the
// application orphans, which would otherwise go to init and be missing from the image. It has no
// descriptors, and it ends with the application's exit code or signal, or by SIGKILL if an orphan
// is killed from outside.
#pragma once

#include "checkpoint/process/init_protocol.h"

namespace reprise::init {

// Makes the folder that holds the shelf our working directory.
Status go_home(const InitRequest& request);

// Returns the holder's process id once the application has been executed.
Result<pid_t> start_application(const InitRequest& request, bool isolated);

}  // namespace reprise::init
