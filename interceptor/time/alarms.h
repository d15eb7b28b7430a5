// The process's alarm, by which programs bound work that makes no call that could time out. The
// kernel counts a live checkpoint against it, so one that rings early is set again.
#pragma once

namespace reprise::time_hooks {

// Call it on a SIGALRM, before the application's handler. If it says yes, that must not run.
bool postpone_early_alarm();

}  // namespace reprise::time_hooks
