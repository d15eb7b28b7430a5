// Where a job's wall time went, from its events.
#pragma once

#include <span>
#include <string>

#include "analysis/profile/intervals.h"
#include "common/protocol/job_event.h"

namespace reprise::profile {

// The names of phases that the event log holds, and that mean something here.
inline constexpr const char* kJoiningPhase = "joining";
// Stands before that, and begins when the coordinator before was last seen, if it left no word.
inline constexpr const char* kGonePhase = "gone";

// The first four are disjoint, and together are `wall`: all but the time between runs.
struct Goodput {
  Intervals useful;
  Intervals stalled;
  Intervals lost;
  Intervals recovering;
  Intervals wall;

  struct Phase {
    std::string name;
    Interval time;
  };
  std::vector<Phase> phases;  // The coordinator's, but for running.
  // When the job was not simply running: stalls, recoveries, and saves beside it.
  Intervals disturbed;
};

// A job whose last launch recorded no end has lasted until `last_seen_unix_seconds`. Unless it is
// still `running`, what it did since its last checkpoint is lost.
[[nodiscard]] Goodput goodput_of(std::span<const JobEvent> events, double last_seen_unix_seconds,
                                 bool running);

}  // namespace reprise::profile
