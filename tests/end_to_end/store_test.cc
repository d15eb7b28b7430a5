// What checkpoints store, what is collected, and what happens when stored bytes are damaged.
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Store : public JobTest {
 protected:
  const Words command_ = {program("stepper"), "24"};
};

TEST_F(Store, UnchangedChunksAreNotStoredAgain) {
  constexpr int64_t kTableBytes = 8 * kMiB;
  expect_survives(1, {"--every", "4launches", "--inject", "kill:launch=22"}, command_);
  expect_never_from_the_beginning();
  const int64_t checkpoints = count("/checkpoints/committed");
  ASSERT_GE(checkpoints, 4);
  EXPECT_GE(count("/device_bytes/allocated"), checkpoints * kTableBytes);
  EXPECT_GE(count("/device_bytes/stored"), kTableBytes);
  // The chunk that holds the state may hold some of the table too.
  EXPECT_LT(count("/device_bytes/stored"), kTableBytes + checkpoints * kTableBytes / 3);
  EXPECT_GT(count("/device_bytes/unchanged"), (checkpoints - 1) * kTableBytes / 2);
}

TEST_F(Store, OldCheckpointsAreCollected) {
  const Words options = {"--every", "2launches", "--inject", "preempt:launch=21"};
  const Outcome first = run(1, options, command_);
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  EXPECT_GE(count("/checkpoints/committed"), 7);
  EXPECT_THAT(listed_checkpoints(), AllOf(testing::Ge(2), testing::Le(4)));
  EXPECT_THAT(verb("verify"), ExitedWith(0));
  // The table was stored only by the first checkpoint, which is gone.
  const Outcome second = run(1, options, command_);
  EXPECT_THAT(second, ExitedWith(0));
  expect_undisturbed(first.out + second.out, 1, command_);
  expect_never_from_the_beginning();
}

TEST_F(Store, AFullDiskCostsOnlyCheckpoints) {
  // The device memory alone is larger than this disk, which only the job can see.
  const std::string job =
      "mkdir job && mount -t tmpfs -o size=4m,mode=700 none job && " + reprise_program() +
      " run --dir job --summary summary.json --every 5launches --inject kill:launch=12 -- " +
      command_[0] + " " + command_[1] + " && " + reprise_program() + " status --dir job >&2";
  const Outcome outcome =
      Process({"/usr/bin/unshare", "-rm", "sh", "-c", job}, surroundings_).wait();
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("No space left"), HasSubstr("completed")));
  expect_undisturbed(outcome.out, 1, command_);
  EXPECT_GT(count("/checkpoints/abandoned"), 0);
}

TEST_F(Store, AChangedProgramCostsNoCheckpoint) {
  const auto install = [&](const char* name) {
    std::filesystem::copy_file(program(name), path("app"),
                               std::filesystem::copy_options::overwrite_existing);
  };
  const Words options = {"--every", "4launches", "--inject", "preempt:launch=10"};
  install("stepper");
  const Outcome first = run(1, options, {"./app", command_[1]});
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  install("aliasing");
  const Outcome refused = run(1, options, {"./app", command_[1]});
  EXPECT_THAT(refused, RefusedWith("put it back"));
  install("stepper");
  expect_undisturbed(first.out + run(1, options, {"./app", command_[1]}).out, 1, command_);
  EXPECT_EQ(events("recovery").back().at("checkpoint"), events("committed").at(2).at("checkpoint"));
}

TEST_F(Store, ADamagedPackFallsBackToTheOlderCheckpoint) {
  const Words options = {"--every",          "1000launches", "--inject",
                         "preempt:launch=8", "--inject",     "preempt:launch=16"};
  ASSERT_THAT(run(2, options, command_), ExitedWith(kRunAgain));
  const auto older = files_under("job/store");
  ASSERT_THAT(run(2, options, command_), ExitedWith(kRunAgain));

  // The largest file that only the newer checkpoint has.
  std::string name;
  std::string pack;
  for (const auto& [file, contents] : files_under("job/store")) {
    if (!older.contains(file) && contents.size() > pack.size()) {
      name = file;
      pack = contents;
    }
  }
  ASSERT_GT(pack.size(), 64U);
  // Compressed data has single bits that change nothing.
  for (size_t at = pack.size() / 2; at < pack.size() / 2 + 32; ++at) pack[at] ^= 0x55;
  write("job/store/" + name, pack);

  const Outcome verified = verb("verify");
  EXPECT_NE(verified.status, 0);
  EXPECT_THAT(verified.out + verified.err, HasSubstr(name));
  EXPECT_THAT(run(2, options, command_), ExitedWith(0));
  expect_undisturbed(kept_output(), 2, command_);
  const std::vector<json> recoveries = events("recovery");
  ASSERT_GE(recoveries.size(), 2);
  EXPECT_GT(recoveries.front().at("checkpoint"), 0);
  EXPECT_EQ(recoveries.back().at("checkpoint"), recoveries.front().at("checkpoint"));
}

}  // namespace
}  // namespace reprise::end_to_end
