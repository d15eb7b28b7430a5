// Counts the signal handlers that each thread runs, so that a wait can tell an interruption which
// the application asked for from one that a freeze caused.
//
// Each handler is reached through a function of ours, with the flags and mask that it was given.
// Asking for a signal's action shows the application's own. All of this is async-signal-safe.
#pragma once

#include <csignal>
#include <cstdint>

namespace reprise::time_hooks {

struct SignalCounts {
  uint32_t handled;
  uint32_t excused;  // Reprise caused these, and they are not among the handled.
};

// Of this thread.
SignalCounts signal_counts();
// From within a handler: the signal that it is handling is no cause to interrupt a call.
void excuse_signal();

// As sigaction and signal.
int set_action(int number, const struct sigaction* action, struct sigaction* old);
sighandler_t set_handler(int number, sighandler_t handler);

}  // namespace reprise::time_hooks
