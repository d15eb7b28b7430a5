// What PyTorch asks of CUDA and NCCL, asked by a small program with a watchdog's thread.
#include "interceptor/nccl_config.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

constexpr int kStepLaunches = 5;

class Framework : public JobTest {
 protected:
  static Words framework(const std::string& allocator, const std::string& emptying = "kept") {
    return {program("framework"), allocator, emptying};
  }

  // Any error that reached the watchdog would also have ended its rank.
  void expect_restored(const Words& command, const std::string& fault, Words options = {}) {
    options = options + Words{"--every", "9launches", "--inject", "kill:rank=1,launch=17"} +
              Words{"--inject", fault + ":launch=33", "--inject", "preempt:launch=48"};
    const Outcome outcome = run_and_resume(2, options, command);
    EXPECT_THAT(outcome.err, Not(HasSubstr("the watchdog saw")));
    expect_undisturbed(outcome.out, 2, command);
    expect_recoveries({"rollback", "rollback", "relaunch"});
    expect_never_from_the_beginning();
    // Only the end of the job, or a fault, may spoil a cut.
    for (const json& event : events("abandoned"))
      EXPECT_THAT(event.dump(), ContainsRegex("has exited|near launch"));
  }

  // Each launch of a step twice, one in each step.
  void expect_run_again(const Words& command) {
    Words options;
    for (int i = 0; i < 2 * kStepLaunches; ++i) {
      const int launch = (i + 1) * kStepLaunches + i % kStepLaunches;
      options = options + Words{"--inject", "kernel:launch=" + std::to_string(launch)};
    }
    expect_survives(1, options, command);
    expect_recoveries(Words(2 * kStepLaunches, "reexecute"));
    EXPECT_EQ(count("/launches/unknown"), 0);
  }
};

TEST_F(Framework, CachedSegmentsAreRestored) { expect_restored(framework("segments"), "sticky"); }

TEST_F(Framework, ExpandableSegmentsAreRestored) {
  expect_restored(framework("expandable"), "nccl");
}

TEST_F(Framework, ExpandableSegmentsAreRestoredAsGapsComeAndGo) {
  expect_restored(framework("expandable", "holed"), "sticky");
}

TEST_F(Framework, ExpandableSegmentsAreRegenerated) {
  expect_restored(framework("expandable"), "sticky", {"--recipes", "always", "--verdicts", "v"});
  EXPECT_GT(count("/device_bytes/regenerable"), 0);
}

TEST_F(Framework, TheWatchdogNeverSeesALaunchCutShort) { expect_run_again(framework("segments")); }

TEST_F(Framework, LaunchesInAnExpandableSegmentAreRunAgain) {
  expect_run_again(framework("expandable", "emptied"));
}

TEST_F(Framework, NoRegionCoversASegmentWithAGap) {
  expect_survives(1, {"--verdicts", "verdicts.jsonl"}, framework("expandable", "holed"));
  const std::vector<json> lines = json_lines(read("verdicts.jsonl"));
  ASSERT_EQ(lines.size(), 12 * kStepLaunches);
  // The last launch of a step follows the emptying, and its third fills the gap again.
  EXPECT_NE(lines[5 * kStepLaunches - 1].at("verdict"), "unknown");
  EXPECT_EQ(lines[6 * kStepLaunches - 1].at("verdict"), "unknown");
  EXPECT_NE(lines[6 * kStepLaunches + 2].at("verdict"), "unknown");
}

TEST_F(Framework, FootprintsInAnExpandableSegmentHold) {
  expect_survives(1, {"--check-footprints", "0.3", "--verdicts", "verdicts.jsonl"},
                  framework("expandable"));
  EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("\"checked\":true"));
}

TEST(FrameworkNcclConfig, ALaterNcclsMembersAreKept) {
  alignas(ncclConfig_t) std::array<int, 30> given{};  // As long as NCCL 2.32's.
  const ncclConfig_t start = NCCL_CONFIG_INITIALIZER;
  constexpr size_t kSizeBytes = sizeof given;
  std::memcpy(given.data(), &start, std::min(sizeof start, kSizeBytes));
  std::memcpy(given.data(), &kSizeBytes, sizeof kSizeBytes);
  given[28] = 5;
  interceptor::NcclConfig copy(*reinterpret_cast<const ncclConfig_t*>(given.data()));
  EXPECT_EQ(std::memcmp(copy.for_nccl(), given.data(), kSizeBytes), 0);
}

}  // namespace
}  // namespace reprise::end_to_end
