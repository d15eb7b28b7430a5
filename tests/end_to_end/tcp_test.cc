// TCP connections and listeners, through checkpoints, kills, a stop and a resume.
#include <sys/socket.h>

#include "common/base/tcp.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

Words talker(const std::string& feature) {
  return {"/usr/bin/python3", program("talker.py"), feature};
}

class Tcp : public JobTest {
 protected:
  // Its peers find their connections closed, and exit with status 1 if they are quick.
  testing::AssertionResult recovers_from_a_kill() { return recovers_from_killing("python3"); }

  void survive_a_kill_and_a_stop(int ranks, const Words& command) {
    for (const int step : {2, 4, 6}) hold(step);
    Process first = start(ranks, {"--every", "1h"}, command);
    ASSERT_TRUE(reaches(first, 2));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    let_go(2);
    ASSERT_TRUE(reaches(first, 4));
    ASSERT_TRUE(recovers_from_a_kill());
    let_go(4);
    ASSERT_TRUE(reaches(first, 6));
    ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
    ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
    const Outcome stopped = first.wait();
    let_go(6);
    const Outcome finished = run(ranks, {"--every", "1h"}, command);
    EXPECT_THAT(finished, ExitedWith(0));
    EXPECT_THAT(stopped.err + finished.err, Not(HasSubstr("led out of the job")));
    expect_undisturbed(stopped.out + finished.out, ranks, command);
    expect_recoveries({"rollback", "relaunch"});
    expect_never_from_the_beginning();
  }

  void expect_refusal_until_accepted(const Words& command) {
    for (const int step : {3, 7}) hold(step);
    Process job = start(2, {"--every", "1h"}, command);
    ASSERT_TRUE(reaches(job, 3));
    EXPECT_THAT(verb("checkpoint").err, HasSubstr("not yet accepted"));
    let_go(3);
    ASSERT_TRUE(reaches(job, 7));
    EXPECT_THAT(verb("checkpoint"), ExitedWith(0));
    let_go(7);
    expect_undisturbed(job.wait().out, 2, command);
  }
};

TEST_F(Tcp, UnreadMessagesListenersAndSettingsComeBack) {
  survive_a_kill_and_a_stop(3, talker("messages"));
}

TEST_F(Tcp, FullBuffersLoseAndRepeatNothingWithoutRoot) {
  surroundings_.unprivileged = true;
  survive_a_kill_and_a_stop(2, talker("flood"));
}

TEST_F(Tcp, FullBuffersWithinOneRankLoseAndRepeatNothing) {
  survive_a_kill_and_a_stop(1, talker("flood"));
}

TEST_F(Tcp, ConnectionsThatHaveEndedOrNotBegunComeBackSo) {
  survive_a_kill_and_a_stop(2, talker("endings"));
}

TEST_F(Tcp, CutsMayFallAnywhereInBusyStreams) {
  expect_survives(2, {"--every", "20ms", "--inject", "kill:rank=1,phase=saving,count=3"},
                  talker("flood"));
  expect_never_from_the_beginning();
}

TEST_F(Tcp, AStreamThroughATinyBufferDoesNotStall) {
  survive_a_kill_and_a_stop(2, talker("trickle"));
}

TEST_F(Tcp, BytesThatWaitToBeAcceptedFailTheCheckpointByName) {
  expect_refusal_until_accepted(talker("unaccepted"));
}

TEST_F(Tcp, AQueueWhoseOrderWouldBeLostFailsTheCheckpointByName) {
  expect_refusal_until_accepted(talker("queue"));
}

TEST_F(Tcp, AnOutsideConnectionOutlivesACheckpointAndIsResetByARestore) {
  const Listener service = listen_on_tcp(false).take();
  const auto next_client_said = [&] {
    EXPECT_TRUE(wait_readable(service.socket.get(), Clock::now() + patience()));
    return read_to_end(Fd(accept(service.socket.get(), nullptr, nullptr)).get()).take();
  };
  for (const int step : {2, 4}) hold(step);
  Process job =
      start(2, {"--every", "1h"}, talker("outside") + Words{std::to_string(service.port)});
  ASSERT_TRUE(reaches(job, 2));
  ASSERT_THAT(verb("checkpoint"), ExitedWith(0));
  let_go(2);
  ASSERT_TRUE(reaches(job, 4));
  ASSERT_TRUE(recovers_from_a_kill());
  EXPECT_THAT(next_client_said(), AllOf(HasSubstr("step 3"), Not(HasSubstr("again"))));
  ASSERT_TRUE(wait_readable(service.socket.get(), Clock::now() + patience()));
  ASSERT_TRUE(recovers_from_a_kill());
  let_go(4);
  const Outcome finished = job.wait();
  EXPECT_THAT(finished, ExitedWith(0));
  EXPECT_THAT(next_client_said(), HasSubstr("again at 2"));
  EXPECT_THAT(next_client_said(), AllOf(HasSubstr("again at 2"), HasSubstr("step 11")));
  const std::string report = "led out of the job";
  EXPECT_THAT(finished.err, HasSubstr(report));
  EXPECT_EQ(finished.err.find(report), finished.err.rfind(report));
}

TEST_F(Tcp, RanksFindAListenerWhosePortHasBeenTaken) {
  const Words command = talker("messages");
  hold(3);
  write("port", "");
  Process first = start(2, {"--every", "1h"}, command);
  ASSERT_TRUE(reaches(first, 3));
  const uint16_t port = std::stoi(read("port"));
  ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
  const Outcome stopped = first.wait();
  let_go(3);

  const Fd squatter(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  SocketName name = resolve(kLoopback, port)->name_for(AF_INET).value_or(SocketName{});
  const int on = 1;
  setsockopt(squatter.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ASSERT_TRUE(bind(squatter.get(), name.get(), name.size) == 0 && listen(squatter.get(), 1) == 0);
  const Outcome finished = run(2, {"--every", "1h"}, command);
  EXPECT_THAT(finished, ExitedWith(0));
  EXPECT_THAT(finished.err, HasSubstr("is taken"));
  expect_undisturbed(stopped.out + finished.out, 2, command);
}

}  // namespace
}  // namespace reprise::end_to_end
