// Clocks, timeouts and blocked calls, through pauses that are longer than the timeouts.
#include <fmt/core.h>

#include <filesystem>
#include <thread>

#include "checkpoint/process/criu.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr std::chrono::seconds kPause(2);

class Clocks : public JobTest {
 protected:
  static Words waits(int milliseconds) { return {program("waits"), std::to_string(milliseconds)}; }

  static bool is_ready(const Process& job) {
    return eventually([&] { return job.out().starts_with("ready\n"); });
  }

  // Returns the time that the job's clocks left out.
  static std::chrono::milliseconds expect_no_complaint(const std::string& out) {
    EXPECT_THAT(out, testing::MatchesRegex("ready\npaused -?[0-9]+\n"));
    return std::chrono::milliseconds(std::atol(out.c_str() + out.rfind(' ') + 1));
  }

  void wrap_criu(const std::string& script) {
    const Result<Criu> criu = Criu::locate();
    ASSERT_TRUE(criu.ok());
    write("wrapper", fmt::format("#!/bin/sh\ncriu='{}'\n{}\n", criu->path(), script));
    std::filesystem::permissions(path("wrapper"), std::filesystem::perms::owner_all);
    surroundings_.environment.push_back("REPRISE_CRIU=" + path("wrapper"));
  }

  void expect_survives_the_queue() {
    Process first = start(1, {}, waits(500));
    ASSERT_TRUE(is_ready(first));
    ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
    const Outcome stopped = first.wait();
    std::this_thread::sleep_for(kPause);
    write("finish", "");
    const Outcome finished = run(1, {}, waits(500));
    EXPECT_THAT(finished, ExitedWith(0));
    EXPECT_GE(expect_no_complaint(stopped.out + finished.out), kPause);
  }
};

TEST_F(Clocks, ASlowCheckpointDoesNotCount) {
  // Threads run on through the first half, until they read a clock.
  wrap_criu(fmt::format(R"(sleep {0} && "$criu" "$@" && sleep {0})", kPause.count() / 2));
  Process job = start(1, {"--no-probes"}, waits(500));
  ASSERT_TRUE(is_ready(job));
  ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
  write("finish", "");
  const Outcome finished = job.wait();
  EXPECT_THAT(finished, ExitedWith(0));
  EXPECT_GE(expect_no_complaint(finished.out), kPause);
  // Our own account of it is in true time.
  EXPECT_GE(summary()["checkpoints"]["stall_seconds"].get<double>(), kPause.count());
}

TEST_F(Clocks, TimeInTheQueueDoesNotCount) { expect_survives_the_queue(); }

TEST_F(Clocks, TimeInTheQueueDoesNotCountWithoutRoot) {
  surroundings_.unprivileged = true;
  expect_survives_the_queue();
}

TEST_F(Clocks, NoRankRunsWhileAnotherIsBeingRestored) {
  const Words command = {"/bin/sh", "-c",
                         "echo ready; until [ -e finish ]; do :; done; [ -e late-one-is-back ]"};
  Process first = start(3, {}, command);
  ASSERT_TRUE(eventually([&] { return first.out() == "ready\nready\nready\n"; }));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  first.wait();
  write("finish", "");
  wrap_criu(fmt::format(R"(case "$*" in */image-1*) sleep {}; : >'{}' ;; esac; exec "$criu" "$@")",
                        kPause.count(), path("late-one-is-back")));
  EXPECT_THAT(run(3, {"--no-probes"}, command), ExitedWith(0));
}

// The waits would never end if each checkpoint began their timeouts anew.
TEST_F(Clocks, TimeoutsComeAmongFrequentCheckpoints) {
  Process job = start(1, {"--every", "100ms"}, waits(1000));
  ASSERT_TRUE(is_ready(job));
  ASSERT_TRUE(eventually([&] { return events("committed").size() >= 3; }));
  write("finish", "");
  const Outcome finished = job.wait();
  EXPECT_THAT(finished, ExitedWith(0));
  expect_no_complaint(finished.out);
}

}  // namespace
}  // namespace reprise::end_to_end
