#include "analysis/profile/goodput.h"

#include <gtest/gtest.h>

namespace reprise::profile {
namespace {

using enum EventKind;
using Seconds = std::array<int64_t, 4>;  // Useful, stalled, lost, recovering.

Seconds seconds_of(const std::vector<JobEvent>& events, double last_seen = 0,
                   bool running = false) {
  const Goodput goodput = goodput_of(events, last_seen, running);
  Seconds all{goodput.useful.length(), goodput.stalled.length(), goodput.lost.length(),
              goodput.recovering.length()};
  EXPECT_EQ(all[0] + all[1] + all[2] + all[3], goodput.wall.length());
  for (int64_t& time : all) time /= 1'000'000'000;
  return all;
}

// It starts at 100, and is held from 110 to 113 and then for one second more.
std::vector<JobEvent> with_a_checkpoint(const std::vector<JobEvent>& later) {
  std::vector<JobEvent> events{
      {.kind = kStarted, .unix_seconds = 101, .phases = {{"joining", 100}, {"starting", 101}}},
      {.kind = kCommitted,
       .unix_seconds = 118,
       .checkpoint = 1,
       .phases = {{"running", 102},
                  {"converging", 110},
                  {"snapshotting", 111},
                  {"saving", 112},
                  {"running", 118}},
       .stall_seconds = 3,
       .costs = {.wait_seconds = 1}}};
  events.insert(events.end(), later.begin(), later.end());
  return events;
}

JobEvent started(double time, std::vector<PhaseStart> phases) {
  return {.kind = kStarted, .unix_seconds = time, .checkpoint = 1, .phases = std::move(phases)};
}
JobEvent recovered(double time) {
  return {.kind = kRecovery,
          .unix_seconds = time,
          .phases = {{"running", time}},
          .rung = RecoveryRung::kRollback};
}
JobEvent finished(double time, Outcome outcome = Outcome::kCompleted) {
  return {.kind = kFinished, .unix_seconds = time, .phases = {{"ended", time}}, .outcome = outcome};
}

TEST(Goodput, ARollbackLosesTheWorkSinceTheCutOnce) {
  EXPECT_EQ(seconds_of(with_a_checkpoint({finished(130)})), (Seconds{26, 4, 0, 0}));
  EXPECT_EQ(
      seconds_of(with_a_checkpoint(
          {started(121, {{"halting", 120}, {"starting", 121}}), recovered(123),
           started(126, {{"halting", 125}, {"starting", 126}}), recovered(128), finished(140)})),
      (Seconds{10 + 12, 4, 6 + 2, 3 + 3}));
}

TEST(Goodput, AJobThatDiesHasLostItsLastWork) {
  EXPECT_EQ(seconds_of(with_a_checkpoint({}), 125, true), (Seconds{21, 4, 0, 0}));
  EXPECT_EQ(seconds_of(with_a_checkpoint({}), 125), (Seconds{10, 4, 11, 0}));
  EXPECT_EQ(seconds_of(with_a_checkpoint(
                {started(502, {{"gone", 125}, {"joining", 500}, {"starting", 502}}), recovered(503),
                 finished(510)})),
            (Seconds{17, 4, 11, 3}));
}

TEST(Goodput, TheTimeBetweenRunsCountsOnlyInARelaunch) {
  const auto resumed_after = [](Outcome outcome) {
    return seconds_of(with_a_checkpoint({finished(118, outcome),
                                         started(131, {{"joining", 130}, {"starting", 131}}),
                                         recovered(132), finished(140)}));
  };
  EXPECT_EQ(resumed_after(Outcome::kStopped), (Seconds{18, 4, 4, 2}));
  EXPECT_EQ(resumed_after(Outcome::kLost), (Seconds{18, 4, 4, 14}));
}

TEST(Goodput, ALogWithoutPhasesServes) {
  std::vector<JobEvent> events =
      with_a_checkpoint({started(121, {}), recovered(123), finished(130)});
  for (JobEvent& event : events) {
    event.phases.clear();
    event.costs = {};
  }
  EXPECT_EQ(seconds_of(events), (Seconds{14 + 7, 3, 3, 2}));
  EXPECT_EQ(seconds_of({}), Seconds{});
}

}  // namespace
}  // namespace reprise::profile
