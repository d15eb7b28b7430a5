// What checkpoints leave out, where they are cut and kept, and that jobs come back from them.
#include <filesystem>

#include "checkpoint/store/envelope.h"
#include "checkpoint/store/store.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

// Weights, and Adam's two moments.
constexpr int64_t kStateBytes = 3 * sizeof(float) * (32 * 128 + 128 + 128 * 16 + 16);

class Cheap : public JobTest {
 protected:
  static Words trainer(int steps) {
    return {train().front(), "--steps", std::to_string(steps), "--batch", "128"};
  }
  // No launch then comes before its kernel's summary.
  static Words with(Words options) {
    options.insert(options.end(), {"--verdicts", "job.verdicts"});
    return options;
  }
  std::vector<int64_t> committed(const std::string& field) {
    std::vector<int64_t> values;
    for (const json& event : events("committed")) values.push_back(event.at(field));
    return values;
  }
  void expect_right(const std::string& out, int ranks, const Words& command) {
    std::filesystem::remove(path("job.verdicts"));
    expect_undisturbed(out, ranks, command);
    for (const json& recovery : events("recovery")) EXPECT_GT(recovery.at("checkpoint"), 0);
  }
  void expect_recovers(int ranks, const Words& options, const Words& command) {
    const Outcome outcome = run(ranks, with(options), command);
    ASSERT_THAT(outcome, ExitedWith(0));
    EXPECT_THAT(outcome.err, Not(HasSubstr("cannot restore")));
    expect_right(outcome.out, ranks, command);
  }
};

TEST_F(Cheap, AJobStoresOneReplicasStateAndComesBackFromIt) {
  expect_recovers(4, {"--every", "60launches", "--inject", "kill:rank=2,launch=230"}, trainer(30));
  const std::vector<int64_t> stored = committed("device_stored");
  ASSERT_GE(stored.size(), 4);
  EXPECT_GT(stored.front(), 5 * kStateBytes);
  EXPECT_THAT(std::vector(stored.begin() + 1, stored.end()), testing::Each(kStateBytes));
  EXPECT_EQ(events("recovery").at(0).at("checkpoint"), 3);
  const json bytes = summary().at("device_bytes");
  int64_t parts = 0;
  for (const char* part : {"stored", "unchanged", "shared", "regenerable"})
    parts += bytes.at(part).get<int64_t>();
  EXPECT_EQ(parts, bytes.at("allocated"));
  EXPECT_EQ(json::parse(verb("ls", {"--json"}).out)["checkpoints"].back()["device_shared"],
            3 * kStateBytes);
  EXPECT_THAT(verb("verify"), ExitedWith(0));
}

TEST_F(Cheap, EachSavingCanBeSwitchedOff) {
  expect_recovers(
      2, {"--every", "44launches", "--recipes", "never", "--share", "off", "--cut", "anywhere"},
      trainer(14));
  EXPECT_EQ(count("/device_bytes/shared") + count("/device_bytes/regenerable"), 0);
  EXPECT_THAT(read("job/events.jsonl"), Not(HasSubstr("aiming")));
}

TEST_F(Cheap, ACutAtAnyLaunchIsRestoredAndThoseInsideARegionAreSkipped) {
  Words options = {"--every", "1launches", "--recipes", "always"};
  for (int launch = 0; launch < kTrainStepLaunches; ++launch)
    options.insert(options.end(), {"--inject", "kill:launch=" + std::to_string(15 + 2 * launch)});
  expect_recovers(1, options, trainer(4));
  EXPECT_EQ(count("/recoveries/rollback"), kTrainStepLaunches);
  EXPECT_GT(count("/checkpoints/skipped"), count("/checkpoints/committed") / 2);
}

TEST_F(Cheap, ARecipeThatGivesOtherBytesFallsBackToTheCheckpointWithoutOne) {
  const Words options = with({"--every", "40launches", "--inject", "preempt:launch=140"});
  ASSERT_THAT(run(2, options, trainer(30)), ExitedWith(kRunAgain));
  const reprise::Store store(path("job/store"));
  ASSERT_THAT(*store.list(), testing::ElementsAre(1, 3, 4));
  for (const uint64_t id : {3, 4}) {
    msg::Manifest manifest = store.read(id).take();
    for (msg::StoredAllocation& allocation : manifest.ranks[1].allocations)
      allocation.chunks[0].hash.low += allocation.chunks[0].regenerable;
    write("job/store/manifests/0000000" + std::to_string(id) + ".manifest",
          std::string(text_of(seal(msg::encode(manifest)))));
  }
  const Outcome resumed = run(2, options, trainer(30));
  ASSERT_THAT(resumed, ExitedWith(0));
  EXPECT_THAT(resumed.err, HasSubstr("the recipe gave other bytes"));
  EXPECT_EQ(events("recovery").back().at("checkpoint"), 1);
  EXPECT_EQ(committed("device_regenerable").back(), 0);
  expect_right(kept_output(), 2, trainer(30));
}

TEST_F(Cheap, AnInjectedFullDiskCostsOneCheckpoint) {
  expect_recovers(2,
                  {"--every", "40launches", "--inject", "disk-full:rank=1,launch=55", "--inject",
                   "kill:launch=110"},
                  trainer(16));
  EXPECT_THAT(events("abandoned").at(0).at("text"), HasSubstr("No space left"));
  EXPECT_EQ(count("/checkpoints/abandoned"), 1);
  EXPECT_EQ(events("recovery").at(0).at("checkpoint"), 1);
  EXPECT_THAT(verb("verify"), ExitedWith(0));
}

TEST_F(Cheap, ALostNodeLeavesItsPartnersCopyAndThenTheJobDirectory) {
  const Words command = {program("stepper"), "24"};
  const Words options = {"--every", "4launches", "--local-dir", "job/nodes"};
  int64_t newest = 0;
  for (const auto& [step, node] : {std::pair(10, "node-0"), std::pair(18, "")}) {
    hold(step);
    Process job = start(2, options, command);
    ASSERT_TRUE(reaches(job, step));
    // This waits for the last save.
    ASSERT_THAT(verb("gc"), ExitedWith(0));
    kill(job.pid(), SIGKILL);
    job.wait();
    let_go(step);
    if (newest != 0) {
      EXPECT_EQ(events("recovery").back().at("checkpoint"), newest);
    }
    EXPECT_EQ(events("committed").back().at("tier"), "partner");
    newest = events("committed").back().at("checkpoint");
    std::filesystem::remove_all(std::filesystem::canonical(path("job/store/local")) / node);
  }
  ASSERT_THAT(run(2, options, command), ExitedWith(0));
  EXPECT_EQ(events("recovery").back().at("checkpoint"), 1);
  expect_undisturbed(kept_output(), 2, command);

  // A copy's link leads to the same nodes.
  using enum std::filesystem::copy_options;
  std::filesystem::copy(path("job"), path("copy"), recursive | copy_symlinks);
  job_directory_ = "copy";
  EXPECT_THAT(verb("gc").err, HasSubstr("remove the link"));
}

TEST_F(Cheap, GcRemovesOnlyWhatItIsToldTo) {
  const Words options = {"--every",   "20launches", "--keep",   "4",
                         "--recipes", "never",      "--inject", "preempt:launch=130"};
  const Outcome first = run(1, options, trainer(20));
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  EXPECT_THAT(verb("gc", {"--keep", "0"}), ExitedWith(kOwnFailure));
  EXPECT_THAT(verb("gc"), ExitedWith(0));
  EXPECT_EQ(listed_checkpoints(), 4);
  const json collected = json::parse(verb("gc", {"--keep", "1", "--json"}).out);
  EXPECT_EQ(std::pair(collected["removed"].size(), collected["kept"].size()), std::pair(3UL, 1UL));
  EXPECT_GT(collected["freed_bytes"], 3 * kStateBytes);
  EXPECT_THAT(verb("verify"), ExitedWith(0));
  expect_right(first.out + run(1, options, trainer(20)).out, 1, trainer(20));
}

}  // namespace
}  // namespace reprise::end_to_end
