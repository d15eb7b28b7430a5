// How the supervisor and the coordinator that it starts talk to each other.
//
// The coordinator's one argument names a file that holds a msg::Plan. It starts with the two
// signals below blocked. On kNewsFd it writes one byte once it listens, and a LaunchEnd at its end.
#pragma once

#include <csignal>

#include "common/protocol/job_event.h"

namespace reprise::coordinator {

inline constexpr int kNewsFd = 3;
inline constexpr int kStopSignal = SIGTERM;
inline constexpr int kLauncherGoneSignal = SIGUSR2;

// Why a job has stopped that is to be run again.
enum class StopCause { kWish, kSignal, kDeadline, kLoss };

struct LaunchEnd {
  Outcome outcome = Outcome::kLost;
  int status = kExitOurFailure;
  StopCause cause = StopCause::kWish;
  uint32_t lost_rank = UINT32_MAX;  // If it is known.
};

}  // namespace reprise::coordinator
