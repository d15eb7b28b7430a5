#include "common/protocol/machines/agent_machine.h"

#include <gtest/gtest.h>

#include <csignal>

namespace reprise {
namespace {

// Records what the machine does.
class AgentMachineTest : public testing::Test, public AgentMachine::Rank {
 protected:
  void command(msg::Command::Body body, uint64_t epoch = 1) {
    machine.on_command({epoch, std::move(body)});
  }
  void attach(bool returning = true) {
    ASSERT_TRUE(machine.on_connected());
    machine.on_message(msg::Ready{returning});
  }
  void run_attached() {
    command(msg::Start{.injections = {{.id = 4, .launch = 9}}});
    attach();
    reports.clear();
  }
  void reach_frozen() {
    command(msg::Park{5});
    machine.on_message(msg::Quiet{.cut = 5});
    command(msg::Snapshot{5});
    machine.on_message(msg::Released{release_error});
    machine.on_disconnected();
  }
  template <typename T>
  T last() {
    const T* body = reports.empty() ? nullptr : std::get_if<T>(&reports.back());
    EXPECT_NE(body, nullptr);
    return body == nullptr ? T{} : *body;
  }

  void report(uint64_t, msg::Report::Body body) override { reports.push_back(std::move(body)); }
  void warn(std::string_view) override {}
  void tell(msg::ToInterceptor::Body body) override { told.push_back(std::move(body)); }
  void welcome(msg::Welcome given) override { welcomed = std::move(given); }
  void listen(bool on) override { listening = on; }
  void forget_stall() override {}
  void stall(bool on) override { stalled = on; }
  Status start(const msg::Start&) override { return {}; }
  void forget_process() override {}
  void hold_messages(bool) override {}
  std::vector<msg::MessageCount> sent_messages() override { return {}; }
  bool left_mpi_unfinished() override { return unfinished; }
  uint64_t launches() override { return 42; }
  Status capture(const msg::Quiet&, uint64_t) override { return {}; }
  Result<msg::Offer> freeze(uint64_t, bool) override {
    EXPECT_FALSE(listening);
    frozen = true;
    return msg::Offer{};
  }
  void thaw() override { frozen = false; }
  Status save(const msg::Save&) override { return {}; }
  void accept_death() override {}
  void kill() override {}
  void reset() override {}
  void finish() override {}
  void cancel_save() override {}
  void lose_node() override {}

  AgentMachine machine{*this};
  std::vector<msg::Report::Body> reports;
  std::vector<msg::ToInterceptor::Body> told;
  msg::Welcome welcomed;
  std::string release_error;
  bool listening = false;
  bool stalled = false;
  bool frozen = false;
  bool unfinished = false;
};

TEST_F(AgentMachineTest, ResumesAfterASnapshotWithANewGeneration) {
  run_attached();
  reach_frozen();
  EXPECT_EQ(last<msg::Snapshotted>().error, "");
  EXPECT_TRUE(frozen && stalled);
  command(msg::Resume{5});
  attach();
  EXPECT_EQ(welcomed.generation, 5U);
  EXPECT_EQ(last<msg::Resumed>().cut, 5U);
  EXPECT_FALSE(frozen || stalled);
}

TEST_F(AgentMachineTest, NoticesADeathWhileThereIsNoConnection) {
  run_attached();
  reach_frozen();
  machine.on_process_gone();
  EXPECT_EQ(last<msg::Fault>().kind, msg::FaultKind::kVanished);
}

TEST_F(AgentMachineTest, DoesNotTakeANewProcessForTheRestoredOne) {
  command(msg::Start{.checkpoint = 5, .image = {.attached = true}});
  attach(false);
  EXPECT_TRUE(std::holds_alternative<msg::Fault>(reports.at(0)));
}

TEST_F(AgentMachineTest, DoesNotDumpAProcessThatCouldNotLetGo) {
  run_attached();
  release_error = "no";
  reach_frozen();
  EXPECT_EQ(last<msg::Snapshotted>().error, "no");
  EXPECT_FALSE(frozen);
}

TEST_F(AgentMachineTest, AnswersACutForAnApplicationThatHasNotCalledYet) {
  command(msg::Start{});
  command(msg::Converge{.cut = 2, .round = 3});
  EXPECT_EQ(last<msg::Position>().round, 3U);
  ASSERT_TRUE(machine.on_connected());
  EXPECT_EQ(welcomed.converge.cut, 2U);
  command(msg::Park{2});
  EXPECT_TRUE(told.empty());
  machine.on_message(msg::Ready{});
  ASSERT_EQ(told.size(), 1U);
  EXPECT_TRUE(std::holds_alternative<msg::Park>(told[0]));
}

TEST_F(AgentMachineTest, IgnoresTheAnswerToAnAbandonedPark) {
  run_attached();
  command(msg::Park{5});
  command(msg::Abandon{});
  command(msg::Park{6});
  machine.on_message(msg::Quiet{.cut = 5});
  EXPECT_TRUE(reports.empty());
}

TEST_F(AgentMachineTest, DoesNotOfferAFiredInjectionAgain) {
  run_attached();
  machine.on_message(msg::Fired{4});
  reach_frozen();
  command(msg::Resume{5});
  attach();
  EXPECT_TRUE(welcomed.injections.empty());
}

TEST_F(AgentMachineTest, ASignalIsAFaultUntilItIsHandedOver) {
  run_attached();
  machine.on_ended(0, SIGSEGV);
  EXPECT_EQ(last<msg::Fault>().text, "SIGSEGV");
  EXPECT_EQ(last<msg::Fault>().first_suspect, 42U);
  command(msg::Decision{msg::Rung::kHandOver});
  EXPECT_EQ(last<msg::Exited>().status, 128 + SIGSEGV);
}

TEST_F(AgentMachineTest, AShellThatHidesItsChildsDeathIsNoSuccess) {
  run_attached();
  machine.on_ended(0, 0);
  EXPECT_EQ(last<msg::Fault>().kind, msg::FaultKind::kVanished);
}

TEST_F(AgentMachineTest, AnExitWithoutFinalizeFails) {
  run_attached();
  unfinished = true;
  machine.on_message(msg::Goodbye{});
  machine.on_disconnected();
  machine.on_ended(0, 0);
  EXPECT_EQ(last<msg::Exited>().status, 1);
}

TEST_F(AgentMachineTest, AFailedDriverRestoreFailsTheStart) {
  command(msg::Start{.checkpoint = 3, .image = {.attached = true}});
  ASSERT_TRUE(machine.on_connected());
  machine.on_message(msg::Fault{.kind = msg::FaultKind::kResume, .text = "no room"});
  EXPECT_EQ(last<msg::Started>().error, "no room");
}

TEST_F(AgentMachineTest, AnswersAnAdoptionOnceTheApplicationRuns) {
  run_attached();
  command(msg::Adopt{});
  last<msg::Resumed>();
  reach_frozen();
  command(msg::Adopt{}, 2);
  last<msg::Snapshotted>();
  attach();
  last<msg::Resumed>();
}

TEST_F(AgentMachineTest, DumpsNothingForACutThatAnAdoptionHasEnded) {
  run_attached();
  command(msg::Park{5});
  machine.on_message(msg::Quiet{.cut = 5});
  command(msg::Snapshot{5});
  command(msg::Adopt{}, 2);
  machine.on_message(msg::Released{});
  machine.on_disconnected();
  EXPECT_NE(last<msg::Snapshotted>().error, "");
  attach();
  last<msg::Resumed>();
}

TEST_F(AgentMachineTest, RefusesASecondProcess) {
  run_attached();
  EXPECT_FALSE(machine.on_connected());
  EXPECT_NE(last<msg::Refused>().text, "");
}

TEST_F(AgentMachineTest, DropsCommandsOfAnEarlierEpoch) {
  run_attached();
  command(msg::Halt{}, 2);
  command(msg::Start{}, 1);
  EXPECT_EQ(reports.size(), 1U);
  last<msg::Halted>();
}

}  // namespace
}  // namespace reprise
