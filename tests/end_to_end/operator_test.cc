// What those who run other people's jobs use: metrics, hooks, settings, and bounds on restarts.
#include <csignal>
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Operator : public JobTest {
 protected:
  const Words command_ = {program("stepper"), "12"};
};

TEST_F(Operator, MetricsFollowARunningJobAndItsEnd) {
  hold(9);
  Process job = start(
      2, {"--every", "4launches", "--inject", "kill:launch=6", "--metrics", "job.prom"}, command_);
  ASSERT_TRUE(reaches(job, 9));
  const std::string label = "{dir=\"" + path("job") + "\"";
  const auto shown = [&](int running, int launches) {
    return AllOf(HasSubstr("reprise_running" + label + "} " + std::to_string(running) + "\n"),
                 HasSubstr("reprise_launches" + label + "} " + std::to_string(launches) + "\n"),
                 HasSubstr("reprise_recoveries_total" + label + ",rung=\"rollback\"} 1\n"),
                 HasSubstr("# TYPE reprise_recoveries_total counter\n"));
  };
  EXPECT_TRUE(eventually([&] {
    return std::filesystem::exists(path("job.prom")) &&
           testing::Value(read("job.prom"), shown(1, 18));
  }));
  EXPECT_THAT(verb("status", {"--prometheus"}).out, shown(1, 18));
  let_go(9);
  ASSERT_THAT(job.wait(), ExitedWith(0));
  EXPECT_THAT(read("job.prom"), shown(0, 24));
  EXPECT_THAT(verb("status", {"--prometheus"}).out, shown(0, 24));
  EXPECT_THAT(run(1, {"--metrics", "/dev/null"}, command_).err, HasSubstr("not a plain file"));
}

TEST_F(Operator, WatchingLastsAsLongAsTheJob) {
  hold(3);
  Process job = start(1, {}, command_);
  ASSERT_TRUE(reaches(job, 3));
  Process watcher = start_verb("status", {"--watch", "50ms", "--json"});
  ASSERT_TRUE(eventually([&] { return json_lines(watcher.out()).size() >= 2; }));
  let_go(3);
  const Outcome watched = watcher.wait();
  EXPECT_THAT(watched, ExitedWith(0));
  EXPECT_EQ(json_lines(watched.out).front().at("state"), "running");
  EXPECT_EQ(json_lines(watched.out).back().at("state"), "completed");
  job.wait();
  EXPECT_THAT(verb("status", {"--watch"}).out, HasSubstr("completed"));
}

TEST_F(Operator, AHookGetsEveryEventInOrderAndCannotHarmTheJob) {
  const std::string hook = R"(cat >>"$REPRISE_DIR/seen"; echo "hook: $REPRISE_EVENT"; exit 3)";
  const Outcome outcome =
      run(2, {"--every", "4launches", "--inject", "kill:launch=6", "--on-event", hook}, command_);
  ASSERT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 2, command_);
  EXPECT_EQ(read("job/seen"), read("job/events.jsonl"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("hook: recovery"), HasSubstr("ended with status 3")));
}

TEST_F(Operator, AJobDoesNotWaitForItsHook) {
  const Outcome outcome = run(
      1,
      {"--on-event", R"(until grep -q finished "$REPRISE_DIR/events.jsonl"; do sleep 0.1; done)"},
      command_);
  EXPECT_THAT(outcome, ExitedWith(0));
  EXPECT_THAT(outcome.err, Not(HasSubstr("--on-event")));
}

TEST_F(Operator, OptionsComeFromTheCommandLineThenTheEnvironmentThenAFile) {
  write("site.conf",
        "# A site's defaults\r\n\r\nranks = 3\r\ndir = \"there\"\r\nkeep = 1\r\n"
        "policy = analytic\r\nno-probes = true\r\non-event = echo a=b, \"c\" >>seen\r\n");
  surroundings_.environment = {"REPRISE_CONFIG=site.conf", "REPRISE_RANKS=2", "REPRISE_KEEP=0",
                               "REPRISE_EVERY=2launches", "REPRISE_FRESH=true"};
  const auto reprise = [&](const Words& words) {
    return Process(Words{reprise_program()} + words, surroundings_).wait();
  };
  const Words job = Words{"run", "--keep", "4", "--"} + command_;
  ASSERT_THAT(reprise(job), ExitedWith(0));
  const json status = json::parse(reprise({"status", "--json"}).out);
  EXPECT_EQ(status.at("directory"), path("there"));
  EXPECT_EQ(status.at("ranks"), 2);
  EXPECT_GE(status.at("checkpoints").size(), 4);
  EXPECT_THAT(read("seen"), HasSubstr("a=b, c\n"));
  EXPECT_THAT(reprise(job).err, HasSubstr("already finished"));

  for (const auto& [text, cause] : {std::pair("\nevry = 1s", "line 2: `evry` is no option"),
                                    {"fresh = true", "for one run"},
                                    {"keep 3", "no value"},
                                    {"keep = 1\nkeep = 2", "twice"},
                                    {"no-probes = perhaps", "true or false"}}) {
    write("site.conf", text);
    EXPECT_THAT(reprise(job).err, HasSubstr(cause));
  }
}

TEST_F(Operator, AJobGivesUpAfterItsRestartsAndCanBeResumed) {
  const Words options = {"--every",  "4launches",     "--max-restarts", "1",
                         "--inject", "kill:launch=6", "--inject",       "kill:launch=10"};
  const Outcome first = run(1, options, command_);
  ASSERT_THAT(first, ExitedWith(kOwnFailure));
  EXPECT_THAT(first.err, HasSubstr("--max-restarts allows no more"));
  EXPECT_EQ(count("/recoveries/rollback"), 1);
  const Outcome second = run(1, options, command_);
  ASSERT_THAT(second, ExitedWith(0));
  expect_undisturbed(first.out + second.out, 1, command_);
  expect_never_from_the_beginning();
}

TEST_F(Operator, RelaunchesBackOffAndCountAsRestarts) {
  hold(3);
  Process job = start(1, {"--every", "1h", "--max-restarts", "2"}, command_);
  ASSERT_TRUE(reaches(job, 3));
  for (size_t launch = 1; launch <= 3; ++launch) {
    ASSERT_TRUE(eventually([&] {
      return events("started").size() == launch && signal_first("reprise-agent", SIGKILL);
    }));
  }
  const Outcome outcome = job.wait();
  EXPECT_THAT(outcome, ExitedWith(kOwnFailure));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("relaunching in 1 s"), HasSubstr("--max-restarts")));
}

}  // namespace
}  // namespace reprise::end_to_end
