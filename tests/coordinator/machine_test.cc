// The coordinator's state machine, with the test playing two agents, the disk and the clock.
#include <gmock/gmock.h>

#include <csignal>

#include "common/protocol/machines/coordinator_machine.h"

namespace reprise::coordinator {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint32_t kRanks = 2;

std::vector<msg::Counter> at_call(uint64_t count) { return {{7, count, kRanks}}; }

msg::Fault signalled(int signal, uint64_t launch) {
  return {.kind = msg::FaultKind::kSignal,
          .code = signal,
          .first_suspect = launch,
          .last_suspect = launch};
}

class MachineTest : public testing::Test {
 protected:
  MachineTest() {
    for (uint32_t rank = 0; rank < kRanks; ++rank) feed(input::Joined{rank});
    start_from({});
  }

  static msg::Plan plan() {
    return {.ranks = kRanks,
            .agents = {.criu = "criu"},
            .injections = {{.name = "kill", .kind = msg::InjectionKind::kKill, .launch = 9}}};
  }

  void feed(Input input) {
    for (Effect& effect : machine_.step(std::move(input), now_)) {
      if (const auto* send = std::get_if<effect::Send>(&effect)) epoch_ = send->command.epoch;
      effects_.push_back(std::move(effect));
    }
  }
  void wait(Clock::duration time) {
    now_ += time;
    feed(input::Tick{});
  }
  void from(uint32_t rank, msg::Report::Body body) {
    feed(input::Reported{rank, {.epoch = epoch_, .body = std::move(body)}});
  }
  void from_all(const msg::Report::Body& body) {
    for (uint32_t rank = 0; rank < kRanks; ++rank) from(rank, body);
  }

  // The effects, or commands, of one kind since the last forget().
  template <typename T>
  std::vector<T> all() const {
    std::vector<T> found;
    for (const Effect& effect : effects_) {
      if constexpr (std::is_constructible_v<msg::Command::Body, T>) {
        const auto* send = std::get_if<effect::Send>(&effect);
        if (const T* one = send ? std::get_if<T>(&send->command.body) : nullptr) {
          found.push_back(*one);
        }
      } else if (const T* one = std::get_if<T>(&effect)) {
        found.push_back(*one);
      }
    }
    return found;
  }
  void forget() { effects_.clear(); }
  JobEvent end() const { return all<effect::End>().at(0).event; }

  void start_from(StartPoint point) {
    feed(input::Prepared{std::move(point)});
    from_all(msg::Started{});
    forget();
  }
  void come_back() {
    from_all(msg::Halted{});
    start_from({});
  }
  uint64_t reach_parking() {
    const msg::Converge round = all<msg::Converge>().back();
    from_all(msg::Position{round.cut, round.round});
    return round.cut;
  }
  uint64_t reach_saving() {
    const uint64_t cut = reach_parking();
    from_all(msg::Parked{cut});
    from_all(msg::Snapshotted{cut});
    feed(input::JournalBegun{cut});
    return cut;
  }
  void commit(uint64_t cut) {
    from_all(msg::Saved{cut});
    feed(input::Committed{cut});
  }

  Deadline now_{};
  CutAdvice advice_;
  Machine machine_{plan(), {}, now_, [this](const CutRequest&) { return advice_; }};
  uint64_t epoch_ = 0;
  std::vector<Effect> effects_;
};

TEST_F(MachineTest, ParksOnlyWhenEveryRankHasMadeTheSameCalls) {
  feed(input::CheckpointWanted{});
  from(0, msg::Position{1, 1, at_call(5)});
  const msg::Converge raised = all<msg::Converge>().back();
  EXPECT_EQ(raised.targets, at_call(5));
  from(0, msg::Position{1, raised.round, at_call(5)});
  from(1, msg::Position{1, raised.round});  // It has entered none.
  from(1, msg::Position{1, raised.round, at_call(4)});
  EXPECT_THAT(all<msg::Park>(), IsEmpty());
  from(1, msg::Position{1, raised.round, at_call(5)});
  EXPECT_EQ(all<msg::Park>().size(), kRanks);
}

TEST_F(MachineTest, ReleasesAWaitingRankAndThenNamesTheOneThatIsBehind) {
  feed(input::CheckpointWanted{});
  from(0, msg::Position{1, 1, at_call(5), true});
  from(1, msg::Position{1, 2, at_call(4)});
  wait(20ms);
  EXPECT_TRUE(all<msg::Converge>().back().release);
  from(0, msg::Position{1, 3, at_call(5), true});
  wait(60s);
  EXPECT_THAT(all<effect::CutEnded>().at(0).error,
              AllOf(HasSubstr("converging"), testing::EndsWith("for rank 1")));
  EXPECT_EQ(all<msg::Abandon>().size(), kRanks);
  EXPECT_EQ(machine_.phase(), Phase::kRunning);
}

TEST_F(MachineTest, ParksOnlyWhenEveryRankHasReachedItsAim) {
  advice_ = {.aims = {{{3}}, {{4}}}, .patience = 1s, .longest_wait = 1s};
  feed(input::CheckpointWanted{});
  EXPECT_EQ(all<msg::Converge>().at(1).aim, advice_.aims[1]);
  from(0, msg::Position{.cut = 1, .round = 1, .waiting = true});
  from(1, msg::Position{.cut = 1, .round = 1});
  wait(500ms);
  EXPECT_EQ(all<msg::Converge>().size(), kRanks);
  EXPECT_THAT(all<msg::Park>(), IsEmpty());
  from(1, msg::Position{.cut = 1, .round = 1, .waiting = true});
  EXPECT_EQ(all<msg::Park>().size(), kRanks);
}

TEST_F(MachineTest, GivesAnAimUpInTimeOrWhenPreempted) {
  advice_ = {.aims = {{{3}}, {{3}}}, .patience = 9s, .longest_wait = 1s};
  feed(input::CheckpointWanted{});
  wait(2s);
  from(0, msg::Position{.cut = 1, .round = 1, .waiting = true});
  wait(1s);
  EXPECT_THAT(all<msg::Converge>().back().aim.after, IsEmpty());
  commit(reach_saving());
  EXPECT_EQ(all<effect::Commit>().at(0).stall, 1s);
  from_all(msg::Resumed{1});
  feed(input::CheckpointWanted{});
  EXPECT_EQ(machine_.phase(), Phase::kAiming);
  feed(input::Preempted{});
  EXPECT_EQ(machine_.phase(), Phase::kConverging);
}

TEST_F(MachineTest, TurnsToTheJobDirectoryWhenALocalSaveFails) {
  advice_.tier = msg::Tier::kPartner;
  for (const bool local : {true, false}) {
    feed(input::CheckpointWanted{});
    const uint64_t cut = reach_saving();
    EXPECT_EQ(all<msg::Save>().back().local, local);
    from_all(msg::Saved{cut, "no room"});
    from_all(msg::Resumed{cut});
  }
}

TEST_F(MachineTest, AbandonsACutWhoseRanksParkedAtDifferentCalls) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_parking();
  from(0, msg::Parked{.cut = cut, .counters = at_call(5)});
  from(1, msg::Parked{.cut = cut, .counters = at_call(6)});
  EXPECT_THAT(all<msg::Snapshot>(), IsEmpty());
  EXPECT_EQ(all<msg::Abandon>().size(), kRanks);
}

TEST_F(MachineTest, TellsEachRankHowManyMessagesToDrain) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_parking();
  from(0, msg::Parked{.cut = cut, .sent = {{0, 1}, {1, 2}}});
  from(1, msg::Parked{.cut = cut, .sent = {{1, 3}}});
  EXPECT_EQ(all<msg::Snapshot>(), (std::vector<msg::Snapshot>{{cut, 1}, {cut, 5}}));
}

TEST_F(MachineTest, ResumesBeforeTheSaveEndsAndCommitsOnlyAfterIt) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_saving();
  EXPECT_EQ(all<msg::Resume>().size(), kRanks);
  from(0, msg::Saved{cut});
  EXPECT_THAT(all<effect::Commit>(), IsEmpty());
  from(1, msg::Saved{cut});
  EXPECT_EQ(all<effect::Commit>().size(), 1);
}

TEST_F(MachineTest, RunsOnWithoutACommitIfOneSaveFails) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_saving();
  from_all(msg::Resumed{cut});
  from(0, msg::Saved{cut, "the disk is full"});
  from(1, msg::Saved{cut});
  EXPECT_THAT(all<effect::Commit>(), IsEmpty());
  EXPECT_EQ(all<effect::CutEnded>().at(0).error, "rank 0: the disk is full");
  EXPECT_EQ(machine_.phase(), Phase::kRunning);
}

TEST_F(MachineTest, LetsASaveCommitBeforeItRollsBack) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_saving();
  from(1, signalled(SIGKILL, 3));
  EXPECT_THAT(all<msg::Halt>(), IsEmpty());
  EXPECT_EQ(all<msg::Abandon>().size(), kRanks);
  commit(cut);
  EXPECT_EQ(all<msg::Halt>().size(), kRanks);
}

TEST_F(MachineTest, StopsAPreemptedJobAtItsCut) {
  feed(input::Preempted{});
  commit(reach_saving());
  EXPECT_THAT(all<msg::Resume>(), IsEmpty());
  EXPECT_EQ(end().status, kExitRunAgain);
  EXPECT_EQ(end().checkpoint, 1);
}

TEST_F(MachineTest, StopsAJobThatIsPreemptedWhileItIsRestoredAtOnce) {
  from(1, signalled(SIGKILL, 3));
  from_all(msg::Halted{});
  feed(input::Prepared{StartPoint{4, std::vector<msg::RankImage>(kRanks), 4, 4}});
  feed(input::Preempted{});
  EXPECT_EQ(std::pair(end().status, end().checkpoint), std::pair(kExitRunAgain, 4UL));
}

TEST_F(MachineTest, ReexecutesOnlyAReplayableErrorThatIsNotSticky) {
  from(0, msg::Fault{.kind = msg::FaultKind::kDevice, .replayable = true});
  EXPECT_EQ(all<msg::Decision>(), std::vector<msg::Decision>{{msg::Rung::kReexecute}});
  EXPECT_THAT(all<msg::Halt>(), IsEmpty());
  from(0, msg::Fault{.kind = msg::FaultKind::kSticky, .replayable = true});
  EXPECT_EQ(all<msg::Halt>().size(), kRanks);
}

TEST_F(MachineTest, HandsOverACrashThatComesBackAtTheSamePoint) {
  from(1, signalled(SIGSEGV, 40));
  come_back();
  from(1, signalled(SIGSEGV, 40));
  EXPECT_EQ(all<msg::Decision>(), std::vector<msg::Decision>{{msg::Rung::kHandOver}});
  from(1, msg::Exited{128 + SIGSEGV});
  wait(1s);
  EXPECT_EQ(end().status, 128 + SIGSEGV);
}

TEST_F(MachineTest, TakesAThirdFailureToBlameTheJobForAnErrorThatShowsAtOtherLaunches) {
  const auto showing_at = [](uint64_t launch) {
    return msg::Fault{.kind = msg::FaultKind::kSticky, .first_suspect = 61, .last_suspect = launch};
  };
  for (const uint64_t launch : {61, 121}) {
    from(1, showing_at(launch));
    ASSERT_EQ(all<msg::Halt>().size(), kRanks);
    come_back();
  }
  from(1, showing_at(122));
  EXPECT_EQ(all<msg::Decision>(), std::vector<msg::Decision>{{msg::Rung::kHandOver}});
}

TEST_F(MachineTest, SavesNoRankThatHasLostItsProcessSinceItParked) {
  const msg::Fault vanished{.kind = msg::FaultKind::kVanished, .text = "a child has died"};
  from(1, vanished);
  come_back();
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_parking();
  from_all(msg::Parked{cut});
  from(1, vanished);
  ASSERT_EQ(all<msg::Decision>().size(), 1U);
  from_all(msg::Snapshotted{cut});
  EXPECT_THAT(all<effect::BeginJournal>(), IsEmpty());
  EXPECT_EQ(all<msg::Resume>().size(), kRanks);
}

TEST_F(MachineTest, NeverBlamesTheJobForAKillAndStillDoesNotLoop) {
  for (int i = 0; i < RecoveryJudge::kMostRecoveries; ++i) {
    from(1, signalled(SIGKILL, 40));
    ASSERT_EQ(all<msg::Halt>().size(), kRanks);
    come_back();
  }
  from(1, signalled(SIGKILL, 40));
  EXPECT_EQ(end().status, kExitOurFailure);
}

TEST_F(MachineTest, IgnoresAnOldEpochButForItsInjections) {
  const uint64_t old_epoch = epoch_;
  from(1, signalled(SIGKILL, 1));
  feed(input::Reported{0, {.epoch = old_epoch, .body = msg::Exited{1}}});
  feed(input::Reported{0, {.epoch = old_epoch, .body = msg::Fired{0}}});
  from_all(msg::Halted{});
  feed(input::Prepared{StartPoint{}});
  EXPECT_THAT(all<effect::End>(), IsEmpty());
  EXPECT_THAT(all<msg::Start>().at(0).injections, IsEmpty());
}

TEST_F(MachineTest, AsksForAnOlderCheckpointIfARestoreFailsTwice) {
  from(1, signalled(SIGKILL, 1));
  from_all(msg::Halted{});
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_GT(all<effect::Prepare>().back().below, 4);
    feed(input::Prepared{StartPoint{4, {{}, {}}}});
    from(0, msg::Started{"a chunk does not match its hash"});
    from_all(msg::Halted{});
  }
  EXPECT_EQ(all<effect::Prepare>().back().below, 4);
}

TEST_F(MachineTest, AnExitThatAPeersDeathExplainsIsRolledBack) {
  from(0, msg::Exited{1});
  from(1, msg::Fault{.kind = msg::FaultKind::kSignal, .code = SIGKILL});
  come_back();
  wait(10s);
  EXPECT_EQ(machine_.phase(), Phase::kRunning);
}

TEST_F(MachineTest, AnExitEndsTheJobThoughAPeerAbortsForIt) {
  from(0, msg::Exited{3});
  from(1, msg::Fault{.kind = msg::FaultKind::kSignal, .code = SIGABRT});
  wait(1s);
  EXPECT_THAT(all<msg::Halt>(), IsEmpty());
  EXPECT_EQ(end().status, 3);
}

TEST_F(MachineTest, DeliversNotesOnceTheOtherRanksHavePostedOrLeft) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_parking();
  from_all(msg::Parked{cut});
  const msg::Note note{"key", Bytes(1)};
  from(0, msg::Post{{note}});
  EXPECT_THAT(all<msg::Delivery>(), IsEmpty());
  from(1, msg::Post{{{"other"}}});
  EXPECT_EQ(all<msg::Delivery>(), (std::vector<msg::Delivery>{{{note}}, {}}));
  forget();
  from(0, msg::Post{});
  from(1, msg::Snapshotted{cut});
  EXPECT_EQ(all<msg::Delivery>().size(), 1);
}

TEST_F(MachineTest, APreemptionGetsAnotherCutAfterAnErrorThatMayPass) {
  feed(input::Preempted{});
  const uint64_t first = reach_parking();
  from_all(msg::Parked{first});
  from_all(msg::Snapshotted{.cut = first, .error = "not yet", .may_pass = true});
  from_all(msg::Resumed{first});
  wait(20ms);
  const uint64_t second = reach_saving();
  commit(second);
  EXPECT_EQ(end().checkpoint, first + 1);
}

TEST_F(MachineTest, DoesNotWaitForTheSnapshotOfARankThatHasExited) {
  feed(input::CheckpointWanted{});
  const uint64_t cut = reach_parking();
  from_all(msg::Parked{cut});
  from(0, msg::Exited{0});
  from(1, msg::Snapshotted{cut});
  EXPECT_THAT(all<effect::CutEnded>().at(0).error, HasSubstr("exited"));
  EXPECT_EQ(all<msg::Resume>().size(), kRanks);
}

TEST_F(MachineTest, DeclinesACutOnceARankHasExited) {
  from(0, msg::Exited{0});
  from(1, msg::Due{});
  EXPECT_THAT(all<msg::Converge>(), IsEmpty());
  EXPECT_EQ(all<msg::Abandon>().size(), kRanks);
  from(1, msg::Exited{0});
  EXPECT_EQ(end().outcome, Outcome::kCompleted);
}

class TakeoverTest : public MachineTest {
 protected:
  TakeoverTest() {
    std::destroy_at(&machine_);
    std::construct_at(&machine_, plan(), Inheritance{.epoch = 1, .cut = 4}, now_);
    for (uint32_t rank = 0; rank < kRanks; ++rank) feed(input::Joined{rank, 1});
    from_all(msg::Standing{.runs = true, .generation = 3, .cut = 3});
    feed(input::Prepared{StartPoint{}});
  }
};

TEST_F(TakeoverTest, RunsOnOnceEveryRankHasAnswered) {
  from_all(msg::Resumed{3});
  EXPECT_EQ(machine_.phase(), Phase::kRunning);
}

TEST_F(TakeoverTest, RollsBackIfARankNeverComesBackFromItsSnapshot) {
  from(0, msg::Resumed{3});
  wait(900s);
  EXPECT_EQ(all<msg::Halt>().size(), kRanks);
}

}  // namespace
}  // namespace reprise::coordinator
