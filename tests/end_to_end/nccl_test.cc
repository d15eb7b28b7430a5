// What public programs ask of NCCL and of managed memory.
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class ProgramsNccl : public JobTest {
 protected:
  void expect_refused(const Words& options, const Words& command, const std::string& what) {
    const Outcome outcome = run(1, options + Words{"--fresh"}, command);
    EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(what), HasSubstr("is not supported")));
  }

  static Words calling(const std::string& function) {
    return {program("inner_nccl_user"), program("inner_nccl/libnccl.so.2"), function};
  }
};
using ProgramsManaged = ProgramsNccl;

TEST_F(ProgramsNccl, ARankThatPollsNeverSeesItsPeerDie) {
  expect_survives(2,
                  {"--every", "4launches", "--inject", "kill:rank=1,launch=6", "--inject",
                   "kill:rank=1,launch=10"},
                  {program("nccl_calls"), "poll"});
  expect_recoveries({"rollback", "rollback"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsNccl, FunctionsThatWouldMisreadOurHandlesAreRefused) {
  expect_refused({}, {program("nccl_calls"), "device"}, "ncclDevCommCreate");
  expect_refused({}, {program("nccl_calls"), "profiled"}, "pncclCommCount");
  expect_refused({}, calling("ncclTeamRankToWorld"), "ncclTeamRankToWorld");
  expect_refused({}, calling("ncclAllReduceConfig"), "ncclAllReduceConfig");
  expect_refused({}, calling("ncclOfTomorrow"), "NCCL headers do not declare");
}

// Outside a job, which may preload a libnccl of its own. Such calls need no agent.
TEST_F(ProgramsNccl, ItsCallsToItselfReachIt) {
  surroundings_.environment.push_back("LD_PRELOAD=" +
                                      program("../../lib/reprise/libreprise_interceptor.so"));
  const Outcome outcome = Process(calling("work_inside_nccl"), surroundings_).wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_EQ(outcome.out, "77234\n");
}

TEST_F(ProgramsManaged, MemoryIsRestored) {
  const Words options{"--every",       "4launches", "--inject",
                      "kill:launch=6", "--inject",  "preempt:launch=11"};
  const Words command{program("managed"), "plain"};
  const Outcome outcome = run_and_resume(2, options, command);
  expect_undisturbed(outcome.out, 2, command);
  expect_recoveries({"rollback", "relaunch"});
  expect_never_from_the_beginning();
}

TEST_F(ProgramsManaged, NoRegionCoversIt) {
  expect_survives(1, {"--every", "4launches", "--inject", "kernel:launch=6"},
                  {program("managed"), "plain"});
  EXPECT_EQ(count("/launches/unknown"), count("/launches/total"));
  expect_recoveries({"rollback"});
}

TEST_F(ProgramsManaged, WhatMayNeedSystemWideAtomicsIsRefusedWhileItIsAlive) {
  expect_refused({}, {program("managed"), "atomics"}, "system-wide atomics");
  expect_refused({}, {program("managed"), "graph"}, "cuGraphLaunch");
  expect_refused({"--analysis", "off"}, {program("managed"), "plain"}, "unanalysed kernel");
  expect_survives(1, {"--fresh"}, {program("managed"), "freed"});
}

}  // namespace
}  // namespace reprise::end_to_end
