// Other programs write to the job's files. Here they are this process, which has no hooks.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "checkpoint/process/file_displaced.h"
#include "common/base/progress.h"
#include "tests/process/journal_fixture.h"

namespace reprise::test {
namespace {

using testing::HasSubstr;

class OutsidersTest : public FileJournalTest {
 protected:
  void append(const std::string& name, const std::string& text) {
    const Fd file = must(open_file(path("files/" + name), O_WRONLY | O_APPEND));
    must(write_all(file.get(), bytes_of(text)));
  }

  void replace(const std::string& name, const std::string& text) {
    must(publish_file(path("files/" + name), bytes_of(text)));
  }

  // Returns what it says.
  std::string undo_to(uint64_t cut) {
    testing::internal::CaptureStderr();
    const Status undone = journal_.undo_to(cut);
    EXPECT_TRUE(undone.ok()) << failure_of(undone);
    return testing::internal::GetCapturedStderr();
  }

  [[nodiscard]] std::string displaced(const std::string& name, int rollback = 1) const {
    return must(
        read_file(path(fmt::format("journal/displaced/{}", rollback)) + path("files/" + name)));
  }
};

TEST_F(OutsidersTest, LinesAppendedWhileTheJobHasALogClosedStayThroughEveryRollback) {
  run("echo before >log");
  must(journal_.begin(1));
  std::string expected = "before\n";
  for (const std::string round : {"1\n", "2\n"}) {
    run("echo job >>log");
    append("log", "a" + round);
    run("echo job | tee -a log");
    append("log", "b" + round);
    must(journal_.begin(2));
    run("echo job >>log");
    append("log", "c" + round);
    expected += fmt::format("a{0}b{0}c{0}", round);
    undo_to(1);
    EXPECT_EQ(contents("log"), expected);
    EXPECT_THAT(undo_to(1), Not(HasSubstr("displaced")));
    EXPECT_EQ(contents("log"), expected);
  }
}

TEST_F(OutsidersTest, LinesOfAChildWithoutTheHooksStayAndItIsSaid) {
  run("echo before >log");
  must(journal_.begin(1));
  run("echo job >>log; env -i sh -c 'echo child >>log'");
  EXPECT_THAT(undo_to(1), HasSubstr("files/log keeps 6 bytes"));
  EXPECT_EQ(contents("log"), "before\nchild\n");
}

TEST_F(OutsidersTest, ASignalHandlerClosesALogWithoutAllocating) {
  run("echo before >log");
  must(journal_.begin(1));
  for (const int flags : {0, int{SA_NODEFER}, static_cast<int>(SA_RESETHAND)}) {
    Application job(hooked(subject()));
    ASSERT_NE(job.ask("open-log log"), "-1");
    EXPECT_NE(job.ask("close-log"), "0") << "allocations are not being counted";
    ASSERT_NE(job.ask("open-log log"), "-1");
    EXPECT_EQ(job.ask(fmt::format("close-log-in-handler {}", flags)), "0") << flags;
  }
}

TEST_F(OutsidersTest, LinesOfALaterCutStayThoughTheLogWasOpenAtIt) {
  run("echo before >log");
  must(journal_.begin(1));
  Application job(hooked(shell()));
  job.ask("exec 5>>log; echo job >&5");
  take_cut(job, 2);
  job.ask("echo job >&5; exec 5>&-");
  append("log", "theirs\n");
  job.ask("echo job >>log; echo anew >log");
  job->kill();
  undo_to(1);
  EXPECT_EQ(contents("log"), "before\ntheirs\n");
}

TEST_F(OutsidersTest, LinesThatCouldBeTheJobsAreKeptAsideAndItIsSaid) {
  run("echo before >log");
  must(journal_.begin(1));
  Application job(hooked(shell()));
  job.ask("exec 5>>log; exec 6>&5; exec 5>&-; echo other >>log; echo job >&6");
  append("log", "theirs\n");
  job->kill();
  EXPECT_THAT(undo_to(1), AllOf(HasSubstr(path("files/log")), HasSubstr("journal/displaced/1")));
  EXPECT_EQ(contents("log"), "before\n");
  EXPECT_EQ(displaced("log"), "other\njob\ntheirs\n");
}

TEST_F(OutsidersTest, WhatRollbacksKeepIsCountedAndOutlivesTheirCuts) {
  run("echo before >log");
  must(journal_.begin(1));
  EXPECT_EQ(DisplacedTotal::in(path("journal")).advice(), "");
  for (const char* size : {"2048", "3072"}) {
    run(fmt::format("head -c {} /dev/zero >made", size));
    EXPECT_THAT(undo_to(1), AllOf(HasSubstr(fmt::format("({})", size_text(std::stoul(size)))),
                                  HasSubstr("you may remove")));
  }
  must(journal_.begin(2));
  must(journal_.forget_before(2));
  const DisplacedTotal total = DisplacedTotal::in(path("journal"));
  EXPECT_EQ(total.size_bytes, 5 * kKiB);
  EXPECT_THAT(total.advice(),
              HasSubstr(path("journal/displaced") + " holds " + size_text(5 * kKiB)));
}

TEST_F(OutsidersTest, ProcessesThatRaceToAppendAreNeverTakenForOutsiders) {
  run("echo before >log");
  must(journal_.begin(1));
  run("for p in 1 2 3 4; do (for i in $(seq 300); do echo job >>log; done) & all=\"$all $!\"; done;"
      "for p in $all; do wait $p; done");
  ASSERT_EQ(contents("log").size(), 7 + 4 * 300 * 4);
  undo_to(1);
  EXPECT_EQ(contents("log"), "before\n");
}

TEST_F(OutsidersTest, FileThatTheJobMadeAndAnotherReplacedStays) {
  run("echo job >made; echo job >draft; mv draft moved; echo job >untouched");
  replace("made", "theirs");
  replace("moved", "theirs too");
  EXPECT_THAT(undo_to(0), HasSubstr("files/made is left as it is"));
  EXPECT_THAT(must(list_directory(path("files"))), testing::UnorderedElementsAre("made", "moved"));
  run("echo again >made; rm moved");
  undo_to(0);
  EXPECT_EQ(contents("made"), "theirs");
  EXPECT_EQ(contents("moved"), "theirs too");
}

TEST_F(OutsidersTest, FileThatARollbackMadeAnewIsStillTheJobs) {
  run("echo job >state");
  must(journal_.begin(1));
  must(journal_.begin(2));
  run("echo next >draft; mv draft state");
  undo_to(2);
  undo_to(0);
  EXPECT_THAT(listing(), testing::IsEmpty());
}

TEST_F(OutsidersTest, FileThatTheJobNeedsGoesBackAndTheirsIsKeptAside) {
  run("echo old >state");
  must(journal_.begin(1));
  run("echo new >state; echo job >made");
  replace("state", "theirs");
  append("made", "theirs\n");
  EXPECT_THAT(undo_to(1), HasSubstr("journal/displaced/1"));
  EXPECT_EQ(contents("state"), "old\n");
  EXPECT_EQ(displaced("state"), "theirs");
  EXPECT_EQ(displaced("made"), "job\ntheirs\n");
}

TEST_F(OutsidersTest, JournalWithNoTrailsIsUndoneAndLosesNothing) {
  run("echo before >log");
  must(journal_.begin(1));
  run("echo job >>log; echo job >made");
  append("log", "theirs\n");
  for (const auto& file : std::filesystem::directory_iterator(path("journal/1"))) {
    if (file.path().extension() == ".trail") must(remove_tree(file.path()));
  }
  undo_to(1);
  EXPECT_THAT(must(list_directory(path("files"))), testing::ElementsAre("log"));
  EXPECT_EQ(contents("log"), "before\n");
  EXPECT_EQ(displaced("log"), "job\ntheirs\n");
}

TEST_F(OutsidersTest, WhatCannotBeKeptIsSaidAndTheRollbackGoesOn) {
  run("echo job >made");
  must(publish_file(path("journal/displaced"), {}));
  EXPECT_THAT(undo_to(0), HasSubstr("files/made since the checkpoint is lost"));
  EXPECT_THAT(listing(), testing::IsEmpty());
}

}  // namespace
}  // namespace reprise::test
