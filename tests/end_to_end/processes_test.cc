// A rank of many processes: their shared memory, their sockets, and their deaths.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

// The system's, which any user can run.
Words python(const std::string& script, const Words& arguments) {
  return Words{"/usr/bin/python3", "-S", program(script)} + arguments;
}

class Processes : public JobTest {
 protected:
  Processes() {
    std::filesystem::create_directory(path("tmp"));
    std::filesystem::permissions(path("tmp"), std::filesystem::perms::all);
    surroundings_.environment.push_back("TMPDIR=" + path("tmp"));
  }
  ~Processes() override {
    for (const std::string& name : named_memory()) unlink(("/dev/shm/" + name).c_str());
  }

  // The programs name their shared memory after their folder.
  [[nodiscard]] Words named_memory() const {
    Words names = list_directory("/dev/shm").take();
    std::erase_if(
        names, [&](const std::string& name) { return !("/dev/shm/" + name).starts_with(memory_); });
    return names;
  }

  // The youngest process of the job that runs `name`.
  static void kill_last(const std::string& name) {
    const std::vector<pid_t> all = running(name);
    ASSERT_THAT(all, Not(IsEmpty()));
    ASSERT_EQ(kill(all.back(), SIGKILL), 0);
  }

  void await_rollback() {
    ASSERT_TRUE(eventually([&] { return !events("recovery").empty(); }));
  }

  // A checkpoint before the first step, a killed process before the second, and there a stop and a
  // resume with no temporary files, as on another host.
  void survive(const Words& command, int first, int second, const std::string& victim) {
    hold(first);
    hold(second);
    Process job = start(1, {}, command);
    ASSERT_TRUE(reaches(job, first));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    let_go(first);
    ASSERT_TRUE(reaches(job, second));
    ASSERT_NO_FATAL_FAILURE(kill_last(victim));
    ASSERT_NO_FATAL_FAILURE(await_rollback());
    ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
    const Outcome stopped = job.wait();
    ASSERT_THAT(stopped, ExitedWith(kRunAgain));
    unlink(memory_.c_str());  // A plain file may be a result, so it has been left.
    EXPECT_THAT(named_memory(), IsEmpty());

    for (const std::string& name : list_directory(path("tmp")).take())
      ASSERT_TRUE(remove_tree(path("tmp/" + name)));
    let_go(second);
    const Outcome finished = run(1, {}, command);
    EXPECT_THAT(finished, ExitedWith(0));
    expect_undisturbed(stopped.out + finished.out, 1, command);
    expect_recoveries({"rollback", "relaunch"});
    expect_never_from_the_beginning();
    EXPECT_THAT(stopped.err + finished.err, Not(HasSubstr("Traceback")));
    EXPECT_THAT(named_memory(), IsEmpty());
    EXPECT_FALSE(std::filesystem::exists(path("job/files/displaced")));
  }

  void survive_with_workers(const std::string& method, const std::string& life) {
    survive(python("workers.py", {method, life, "12"}), 2, 6, "python");
  }

  // What a checkpoint of the case says when it fails. The job must run on.
  std::string refusal(int ranks, const std::string& name, const std::function<void()>& meanwhile) {
    hold(1);
    Process job = start(ranks, {"--fresh"}, python("sharing.py", {name}));
    EXPECT_TRUE(reaches(job, 1));
    meanwhile();
    const Outcome refused = verb("checkpoint");
    EXPECT_THAT(refused, Not(ExitedWith(0)));
    let_go(1);
    EXPECT_THAT(job.wait(), ExitedWith(0));
    return refused.err;
  }

  const std::string memory_ =
      "/dev/shm/" + std::filesystem::path(surroundings_.directory).filename().string();
};

TEST_F(Processes, ForkedWorkersOfAnEpochAreRestored) { survive_with_workers("fork", "epoch"); }
TEST_F(Processes, WorkersOfAForkServerAreRestored) { survive_with_workers("forkserver", "epoch"); }

TEST_F(Processes, SpawnedPersistentWorkersAreRestoredWithoutRoot) {
  surroundings_.unprivileged = true;
  survive_with_workers("spawn", "job");
}

TEST_F(Processes, EachKindOfSharedMemoryIsRestored) {
  survive(python("sharing.py", {"kinds"}), 1, 3, "python");
}

TEST_F(Processes, EachKindOfSharedMemoryIsRestoredWithoutRoot) {
  surroundings_.unprivileged = true;
  survive(python("sharing.py", {"kinds"}), 1, 3, "python");
}

TEST_F(Processes, WorkersStartAndEndDuringCuts) {
  expect_survives(
      1, {"--every", "100ms", "--inject", "kill:after=0.7s", "--inject", "kill:after=1.4s"},
      python("workers.py", {"fork", "epoch", "240"}));
  EXPECT_GT(count("/checkpoints/committed"), 0);
  EXPECT_THAT(named_memory(), IsEmpty());
}

TEST_F(Processes, ACutWaitsForAConnectionToBeAccepted) {
  const Words command = python("sharing.py", {"unaccepted"});
  hold(1);
  Process job = start(1, {}, command);
  ASSERT_TRUE(reaches(job, 1));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  job.wait();
  EXPECT_TRUE(std::filesystem::is_empty(path("tmp")));
  let_go(1);
  EXPECT_EQ(run(1, {}, command).out, "step 1 begins\nb'early'\n");
}

TEST_F(Processes, AnInputInMemoryIsNeitherCopiedNorRemoved) {
  ASSERT_TRUE(publish_file(memory_, bytes_of("first")));
  EXPECT_THAT(refusal(1, "input", [] {}), HasSubstr("chmod a-w"));
  ASSERT_TRUE(remove_tree(path(job_directory_)));
  ASSERT_EQ(chmod(memory_.c_str(), S_IRUSR), 0);
  const Words command = python("sharing.py", {"input"});
  hold(1);
  Process job = start(1, {}, command);
  ASSERT_TRUE(reaches(job, 1));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  job.wait();
  ASSERT_TRUE(publish_file(memory_, bytes_of("later")));
  ASSERT_EQ(chmod(memory_.c_str(), S_IRUSR), 0);
  let_go(1);
  EXPECT_THAT(run(1, {}, command).out, HasSubstr("later"));
  EXPECT_THAT(named_memory(), testing::SizeIs(1));
}

TEST_F(Processes, MemorySharedBeyondARankIsRefusedByName) {
  EXPECT_THAT(refusal(2, "between_ranks", [] {}), HasSubstr(memory_ + " with another rank"));
  Fd outsider;
  EXPECT_THAT(refusal(1, "own", [&] { outsider = open_file(memory_, O_RDONLY).take(); }),
              HasSubstr(memory_ + " with process " + std::to_string(getpid())));
  ASSERT_TRUE(publish_file(memory_, bytes_of("given")));
  EXPECT_THAT(refusal(1, "foreign", [] {}), HasSubstr("can write to " + memory_));
}

TEST_F(Processes, ATakenNameStopsAResumeAndCostsNoCheckpoint) {
  const Words command = python("sharing.py", {"own"});
  hold(1);
  Process job = start(1, {}, command);
  ASSERT_TRUE(reaches(job, 1));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  job.wait();
  let_go(1);
  Fd outsider = open_file(memory_, O_RDWR | O_CREAT).take();
  const Outcome refused = run(1, {}, command);
  EXPECT_THAT(refused, RefusedWith("has taken the name " + memory_));
  ASSERT_TRUE(write_all(outsider.get(), bytes_of("mine")));
  outsider.reset();
  EXPECT_EQ(run(1, {}, command).out, "step 1 begins\n");
  const Words displaced = named_memory();
  ASSERT_THAT(displaced, testing::ElementsAre(HasSubstr(".displaced-")));
  EXPECT_EQ(read_file("/dev/shm/" + displaced[0]).take(), "mine");
}

TEST_F(Processes, DeathsThatWereMeantAreTheParentsBusiness) {
  expect_survives(1, {}, python("sharing.py", {"meant_kills"}));
  expect_recoveries({});
}

TEST_F(Processes, AKillThatNobodyWaitsForIsNeverCommittedOrPassedOn) {
  for (const auto& [mode, takes_checkpoint] : {std::pair{"unwatched_child", true},
                                               {"unwatched_child", false},
                                               {"unmissed_child", false}}) {
    const Words command = python("sharing.py", {mode});
    job_directory_ = takes_checkpoint ? "cut" : mode;
    hold(1);
    Process job = start(1, {}, command);
    ASSERT_TRUE(reaches(job, 1));
    ASSERT_NO_FATAL_FAILURE(kill_last("cat"));
    if (takes_checkpoint) {
      verb("checkpoint");
      ASSERT_NO_FATAL_FAILURE(await_rollback());
    }
    let_go(1);
    const Outcome outcome = job.wait();
    EXPECT_THAT(outcome, ExitedWith(0));
    expect_undisturbed(outcome.out, 1, command);
    expect_recoveries({"rollback"});
  }
}

TEST_F(Processes, AForkedChildKeepsNothingOfTheDriverOrNccl) {
  const Words command = {program("forker"), "10"};
  const Outcome outcome = run(2, {"--every", "6launches", "--inject", "kill:launch=15"}, command);
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("has 0 more"), Not(ContainsRegex("has [1-9]"))));
  expect_undisturbed(outcome.out, 2, command);
  expect_recoveries({"rollback"});
  expect_never_from_the_beginning();
}

}  // namespace
}  // namespace reprise::end_to_end
