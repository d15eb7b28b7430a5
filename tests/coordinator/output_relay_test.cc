#include "coordinator/service/output_relay.h"

#include <fcntl.h>

#include "tests/store/support.h"

namespace reprise::coordinator {
namespace {

class OutputRelayTest : public testing::Test {
 protected:
  std::unique_ptr<OutputRelay> start() {
    return must(OutputRelay::start(paths_, 1, screen_.get(), screen_.get()));
  }
  void print(std::string_view text) {
    const Fd file = must(open_file(paths_.stdout_file(0), O_WRONLY | O_APPEND));
    must(write_all(file.get(), bytes_of(text)));
  }
  std::string shown() { return must(read_file(folder_ / "screen")); }

  TemporaryFolder folder_;
  JobPaths paths_{folder_ / "job"};
  Fd screen_ = must(open_file(folder_ / "screen", O_WRONLY | O_CREAT));
};

TEST_F(OutputRelayTest, SkipsLinesThatAreWrittenAgainEvenIfTheirLengthDiffers) {
  const auto relay = start();
  print("one\ntwo took 9 ms\nthr");
  must(relay->cut_back({{.stdout_bytes = 4}}, false));
  print("two took 100 ms\nthree\n");
  relay->drain(true);
  EXPECT_EQ(shown(), "one\ntwo took 9 ms\nthree\n");
}

TEST_F(OutputRelayTest, ALineFromUndoneWorkDoesNotHideAnother) {
  const auto relay = start();
  print("step 1\nstep 2\ndouble free\n");
  must(relay->cut_back({{.stdout_bytes = 9}}, false));
  print("ep 2\nstep 3\nstep 4\n");
  relay->drain(true);
  EXPECT_EQ(shown(), "step 1\nstep 2\ndouble free\nstep 3\nstep 4\n");
}

TEST_F(OutputRelayTest, WhatARankMakesOfAPeersDeathIsNeverShown) {
  const auto relay = must(OutputRelay::start(paths_, 2, screen_.get(), screen_.get()));
  relay->doubt_all_but(1);
  print("loss 1\nloss 0\n");
  must(relay->cut_back({{.stdout_bytes = 7}, {}}, false));
  relay->trust();
  print("loss 2\n");
  relay->drain(true);
  EXPECT_EQ(shown(), "loss 1\nloss 2\n");
}

TEST_F(OutputRelayTest, LinesThatCouldNotBeWrittenAreLeftToTheNextRun) {
  const Fd full = must(open_file("/dev/full", O_WRONLY));
  auto relay = must(OutputRelay::start(paths_, 1, full.get(), full.get()));
  print("10%\r");
  relay->drain(false);
  EXPECT_TRUE(relay->lost_lines());
  relay.reset();
  start()->drain(false);
  EXPECT_EQ(shown(), "10%\r");
}

TEST_F(OutputRelayTest, ALineThatARunLeftUnfinishedIsDeliveredWholeByTheNext) {
  auto relay = start();
  print("one\ntw");
  relay->drain(false);
  relay.reset();
  EXPECT_EQ(shown(), "one\n");
  relay = start();
  print("o\nend");
  relay->drain(true);
  EXPECT_EQ(shown(), "one\ntwo\nend");
}

TEST_F(OutputRelayTest, NoticesAFileThatIsShorterThanACheckpointCounted) {
  const auto relay = start();
  print("one\n");
  EXPECT_TRUE(relay->check(0, {.stdout_bytes = 4}));
  EXPECT_FALSE(relay->check(0, {.stdout_bytes = 5}));
}

}  // namespace
}  // namespace reprise::coordinator
