#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "tests/process/harness.h"

namespace reprise::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::FieldsAre;
using testing::HasSubstr;

class ProcessTreeTest : public ScratchTest {
 protected:
  std::string image_of(Application& application, const std::string& name = "image") {
    must(application->dump(criu(), path(name), soon()));
    return path(name);
  }
};

TEST_F(ProcessTreeTest, ProbePassesAndLeavesNothing) {
  must(probe_snapshots(criu(), path("scratch")));
  EXPECT_THAT(must(list_directory(path("scratch"))), testing::IsEmpty());
  EXPECT_THAT(failure_of(probe_snapshots(Criu::at("/bin/false"), path("scratch"))),
              AllOf(HasSubstr("/bin/false exited with 1"), HasSubstr("REPRISE_CRIU")));
}

TEST_F(ProcessTreeTest, StateComesBackOnNewPipesAgainAndAgain) {
  Application original(subject());
  EXPECT_EQ(original.ask("count"), "1");
  const std::string first = image_of(original);
  for (const auto& file : std::filesystem::directory_iterator(first)) {
    EXPECT_TRUE(std::filesystem::is_regular_file(file.symlink_status())) << file;
  }
  original->thaw();
  EXPECT_EQ(original.ask("count"), "2");

  Application restored(first);
  EXPECT_EQ(restored.ask("count"), "2");
  Application twice_restored(image_of(restored, "second"));
  EXPECT_EQ(twice_restored.ask("count"), "3");
  twice_restored.ask("print through-a-copy");
  EXPECT_EQ(twice_restored.output_line(), "through-a-copy");
  EXPECT_EQ(original.ask("count"), "3");
}

TEST_F(ProcessTreeTest, NothingRunsBetweenDumpAndThaw) {
  Application application(shell());
  application.ask("(while :; do echo >>beats; sleep 0.005; done) &");
  application.ask("until [ -s beats ]; do sleep 0.005; done");
  image_of(application);
  const std::string before = must(read_file(path("beats")));
  std::this_thread::sleep_for(100ms);
  EXPECT_EQ(must(read_file(path("beats"))), before);
  application->kill();
  EXPECT_TRUE(application.all_gone(Clock::now()));
  EXPECT_THAT(application.wait(), FieldsAre(0, SIGKILL));
}

TEST_F(ProcessTreeTest, ExitAndSignalAreToldApartAlsoAfterRestore) {
  Application original(subject());
  original.ask("count");
  const std::string image = image_of(original);
  EXPECT_FALSE(original->ended());
  original->thaw();
  original.tell("raise 15");
  EXPECT_THAT(original.wait(), FieldsAre(0, SIGTERM));

  Application exits(image);
  exits.tell("exit 143");
  EXPECT_THAT(exits.wait(), FieldsAre(143, 0));
  Application dies(image);
  dies.tell("raise 9");
  EXPECT_THAT(dies.wait(), FieldsAre(0, SIGKILL));
}

TEST_F(ProcessTreeTest, OrphansAreInTheImage) {
  Application original(shell());
  original.ask("(sleep 600 & echo $! >orphan)");
  Application restored(image_of(original));
  EXPECT_EQ(restored.ask("kill -0 $(<orphan)"), "0");
}

TEST_F(ProcessTreeTest, ApplicationInheritsNothingByAccident) {
  const Fd leak(open("/dev/zero", O_RDONLY));
  const auto handler = signal(SIGPIPE, SIG_IGN);
  for (const bool isolated : {true, false}) {
    const auto run = [&](std::vector<std::string> argv) {
      ProcessSpec command = spec(std::move(argv));
      command.isolated = isolated;
      return Application(command);
    };
    // 3 is the folder that it is listing.
    EXPECT_EQ(run({"ls", "-m", "/proc/self/fd"}).output_line(), "0, 1, 1000, 1001, 2, 3");
    Application signals = run({"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"});
    EXPECT_EQ(signals.output_line(), "SigBlk:\t0000000000000000");
    EXPECT_EQ(signals.output_line(), "SigIgn:\t0000000000000000");
  }
  signal(SIGPIPE, handler);
}

TEST_F(ProcessTreeTest, FailureToStartHasCauseAndRemedy) {
  EXPECT_THAT(failure_of(ProcessTree::start(spec({"./missing"}), {})),
              AllOf(HasSubstr("./missing: No such file"), HasSubstr("check its path")));
  must(publish_file(path("text"), bytes_of("text")));
  EXPECT_THAT(failure_of(ProcessTree::start(spec({"./text"}), {})),
              HasSubstr("execute permission"));
}

TEST_F(ProcessTreeTest, SharedStateFailsTheDumpByNameAndTheTreeRunsOn) {
  Application application(subject());
  ASSERT_EQ(application.ask("map-removed some-file"), "0");
  EXPECT_THAT(failure_of(application->dump(criu(), path("image"), soon())), HasSubstr("some-file"));
  EXPECT_EQ(application.ask("count"), "1");
}

TEST_F(ProcessTreeTest, AnInputInMemoryIsRefusedUntilItIsMarkedReadOnly) {
  const Scratch memory = must(Scratch::make_small());
  const std::string input = memory.path() + "/input";
  Application application(shell());
  application.ask("echo data >" + input + "; exec 5<" + input);
  EXPECT_THAT(failure_of(application->dump(criu(), path("refused"), soon())),
              testing::AllOf(HasSubstr("reads " + input), HasSubstr("chmod a-w")));
  application.ask("chmod a-w " + input);
  must(application->dump(criu(), path("image"), soon()));
}

TEST_F(ProcessTreeTest, LateDumpLeavesTheTreeRunningAndFailedRestoreQuotesTheLog) {
  Application application(shell());
  application.ask("echo data >input; exec 5<input");
  const std::string image = image_of(application);
  application->thaw();
  application.ask("rm input");
  EXPECT_THAT(failure_of(application->dump(criu(), path("late"), Clock::now())),
              HasSubstr("in time"));
  EXPECT_EQ(application.ask("true"), "0");
  EXPECT_THAT([&] { Application{image}; },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("input")));
}

TEST_F(ProcessTreeTest, WithoutNamespacesTheTreeStillEndsWhole) {
  ProcessSpec plain = shell();
  plain.isolated = false;
  for (const bool killed : {true, false}) {
    Application application(plain);
    application.ask("(setsid sleep 600 &)");
    EXPECT_THAT(failure_of(application->dump(criu(), path("image"), soon())),
                HasSubstr("outside namespaces"));
    killed ? application->kill() : application.tell("exit 3");
    EXPECT_THAT(application.wait(), FieldsAre(killed ? 0 : 3, killed ? SIGKILL : 0));
    EXPECT_TRUE(application.all_gone(soon()));
  }
}

// Runs `owner` in a child, and kills that `delay` after it has written to its pipe. Every process
// that it started has the pipe too, so the pipe ends only if none is left.
void expect_no_orphan(std::chrono::milliseconds delay, const std::function<void(int)>& owner) {
  Pipe witness = must(make_pipe());
  const pid_t pid = fork();
  // An exception must end the child, and not send it on into the other tests.
  if (pid == 0)
    [&]() noexcept {
      owner(witness.write_end.get());
      _exit(1);
    }();
  witness.write_end.reset();
  char byte = 0;
  EXPECT_TRUE(wait_readable(witness.read_end.get(), soon()));
  std::this_thread::sleep_for(delay);
  kill(pid, SIGKILL);
  int status = 0;
  waitpid(pid, &status, 0);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
  do {
    ASSERT_TRUE(wait_readable(witness.read_end.get(), soon()))
        << "after " << delay.count() << " ms";
  } while (read(witness.read_end.get(), &byte, 1) > 0);
}

TEST_F(ProcessTreeTest, NoProcessOutlivesItsOwner) {
  for (const auto delay : {0ms, 3ms, 10ms, 30ms, 60ms, 100ms, 150ms, 250ms}) {
    expect_no_orphan(delay, [&](int witness) {
      must(write_all(witness, bytes_of("x")));
      auto tree = must(ProcessTree::start(spec({"sleep", "600"}), {{1, witness}}));
      for (int round = 0;; ++round) {
        const std::string image = path(fmt::format("{}-{}", delay.count(), round));
        must(tree->dump(criu(), image, soon()));
        tree = must(ProcessTree::restore(criu(), image, {{1, witness}}, soon()));
      }
    });
  }
  expect_no_orphan(0ms, [&](int witness) {
    ProcessSpec plain = spec({"sh", "-c", "(setsid sh -c 'echo; sleep 600' &); sleep 600"});
    plain.isolated = false;
    const auto tree = must(ProcessTree::start(plain, {{1, witness}}));
    pause();
  });
}

// All the other tests again, with the usual limit on descriptors, from a copy that the user can
// read wherever the build is.
using OrdinaryUserTest = ScratchTest;
TEST_F(OrdinaryUserTest, PassesEveryOtherTest) {
  ProcessSpec plain = spec({"sh", "-ec", R"sh(
    exec 2>&1
    mkdir -p tests/process libexec/reprise
    (cd "$1" && cp process_test process_subject libfile_hooks.so "$OLDPWD/tests/process")
    cp "$1/../../libexec/reprise/reprise-init" libexec/reprise
    cp "$1/../../libexec/reprise/libreprise_criu_shim.so" libexec/reprise
    install -Dt lib/reprise "$1/../../lib/reprise/reprise-holder"
    export REPRISE_CRIU="$2"
    case $2 in */criu/criu) cp -r "${2%/criu}" criu; REPRISE_CRIU=$PWD/criu/criu ;; esac
    chmod -R a+rX .
    ulimit -Sn 1024
    [ "$(id -u)" != 0 ] || drop='setpriv --reuid=nobody --regid=nogroup --clear-groups'
    $drop tests/process/process_test --gtest_filter=-OrdinaryUserTest.*)sh",
                            "sh", beside_test(""), criu().path()});
  plain.isolated = false;
  Pipe output = must(make_pipe());
  const auto tests = must(ProcessTree::start(plain, {{1, output.write_end.get()}}));
  output.write_end.reset();
  const std::string report = must(read_to_end(output.read_end.get()));
  ASSERT_TRUE(wait_readable(tests->ended_fd(), soon()));
  EXPECT_THAT(tests->ended().value(), FieldsAre(0, 0)) << report;
  EXPECT_THAT(report, HasSubstr("OK ] ProcessTreeTest.StateComesBack"));
}

}  // namespace
}  // namespace reprise::test
