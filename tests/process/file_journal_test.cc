#include "checkpoint/process/file_journal.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "common/base/directory.h"
#include "common/base/files.h"
#include "tests/process/journal_fixture.h"

namespace reprise::test {
namespace {

using testing::HasSubstr;

TEST_F(FileJournalTest, EveryKindOfChangeIsUndoneAndCanBeAgain) {
  run("echo one >log; echo abcdef >data; chmod 640 data; mkdir -p d/e; echo deep >d/e/f;"
      "echo other >f; ln -s d/e latest; ln -s data alias; ln -s nowhere dangling; ln data twin");
  const Listing before = listing();
  uint64_t cut = 0;
  for (const char* script : {
           "echo two >>log; echo three >>log",
           "echo two >>log; echo anew >log; echo more >>log",
           "printf XY | dd of=data bs=1 seek=2 conv=notrunc",
           "truncate -s 2 data",
           "echo new >created; echo new >>appended; mktemp -p .; mktemp -d -p .",
           "echo next >draft; mv draft data",
           "sed -i s/abc/xyz/ data",
           "mv log log.1; echo fresh >>log",
           "rm data log; rm -r d",
           "mv d moved; echo more >>moved/e/f; mkdir d",
           "echo through >alias; echo through >dangling; echo through >latest/f",
           "ln -sfn d latest",
           "rm latest; mkdir latest; echo new >latest/f",
           "rm -r d; ln -s . d",
           "ln log second; echo through >second",
           "for i in 1 2 3 4; do (echo $i >>log; echo $i >data) & done; wait",
       }) {
    SCOPED_TRACE(script);
    must(journal_.begin(++cut));
    for (int round = 0; round < 2; ++round) {
      run(script);
      ASSERT_NE(listing(), before);
      must(journal_.undo_to(cut));
      ASSERT_EQ(listing(), before);
      must(journal_.undo_to(cut));
      ASSERT_EQ(listing(), before);
    }
  }
}

TEST_F(FileJournalTest, UndoGoesThroughLaterCutsAndThenToOlderOnes) {
  std::map<uint64_t, Listing> at_cut;
  for (const uint64_t cut : {2, 3, 9, 10}) {
    must(journal_.begin(cut));
    at_cut[cut] = listing();
    run(fmt::format("echo {0} >>log; echo {0} >state; rm -f only-*; touch only-{0}", cut));
  }
  EXPECT_THAT(failure_of(journal_.begin(10)), HasSubstr("cannot begin 10"));
  must(journal_.forget_before(2));
  EXPECT_THAT(failure_of(journal_.undo_to(0)), HasSubstr("does not hold cut 0"));
  for (const uint64_t cut : {3, 2}) {
    must(journal_.undo_to(cut));
    EXPECT_EQ(listing(), at_cut[cut]);
  }
  EXPECT_THAT(failure_of(journal_.undo_to(3)), HasSubstr("does not hold cut 3"));
}

TEST_F(FileJournalTest, UndoThatIsKilledCanBeDoneAgain) {
  run("mkdir d; for i in 1 2 3 4 5 6; do echo $i >d/$i; echo $i >log$i; done");
  const Listing before = listing();
  must(journal_.begin(1));
  for (const useconds_t delay_us : {300, 1000, 2000, 4000, 8000, 16000}) {
    run("for log in log*; do echo more >>$log; done; mv d e");
    must(journal_.begin(2));
    run("for log in log*; do : >$log; done; rm -r e; echo file >d");
    const pid_t undoer = fork();
    if (undoer == 0) _exit(journal_.undo_to(1) ? 0 : 1);
    usleep(delay_us);
    kill(undoer, SIGKILL);
    waitpid(undoer, nullptr, 0);
    must(journal_.undo_to(1));
    ASSERT_EQ(listing(), before) << "killed after " << delay_us << " us";
  }
}

TEST_F(FileJournalTest, FilesOpenAcrossTheCutRollBackWithTheProcess) {
  Application original(hooked(shell()));
  original.ask("echo abcdef >data; exec 5>>log 6<>data 7>plain");
  const std::string step = "echo line >&5; printf X >&6; echo line >&7";
  original.ask(step);
  const std::string image = take_cut(original, 1);
  original.ask(step + "; " + step + "; rm plain");
  original->kill();
  for (int round = 0; round < 2; ++round) {
    must(journal_.undo_to(1));
    Application restored(image);
    restored.ask(step);
    EXPECT_EQ(contents("log"), "line\nline\n");
    EXPECT_EQ(contents("data"), "XXcdef\n");
    EXPECT_EQ(contents("plain"), "line\nline\n");
  }
}

TEST_F(FileJournalTest, CutKeepsWhatARankWroteAfterAnotherWasFrozen) {
  Application early(hooked(shell()));
  early.ask("exec 5>>log; echo early >&5");
  must(early->dump(criu(), path("image"), soon()));
  must(early->record_open_files(path("journal"), 1));
  run("echo late >>log");
  must(journal_.begin(1));
  early->thaw();
  early.ask("echo lost >&5");
  early->kill();
  must(journal_.undo_to(1));
  EXPECT_EQ(contents("log"), "early\nlate\n");
}

TEST_F(FileJournalTest, MappedFileIsTakenOnceEveryRankIsFrozen) {
  Application early(hooked(subject()));
  Application late(hooked(subject()));
  for (Application* rank : {&early, &late}) ASSERT_EQ(rank->ask("map data"), "0");
  EXPECT_EQ(early.ask("bump"), "1");
  must(early->dump(criu(), path("early"), soon()));
  must(early->record_open_files(path("journal"), 1));
  EXPECT_EQ(late.ask("bump"), "2");
  run("truncate -s 8192 data");
  const std::string image = take_cut(late, 1);
  EXPECT_EQ(late.ask("bump"), "3");
  for (Application* rank : {&early, &late}) (*rank)->kill();

  must(journal_.undo_to(1));
  EXPECT_EQ(contents("data").size(), 8192);
  for (const std::string& each : {image, path("early")}) must(journal_.adapt_image(1, each));
  Application first(image);
  EXPECT_EQ(first.ask("bump"), "3");
  run("truncate -s 12288 data");
  EXPECT_EQ(Application(path("early")).ask("bump"), "4");
  EXPECT_EQ(first.ask("bump"), "5");
}

TEST_F(FileJournalTest, CutFailsIfAFrozenRanksFileIsReplaced) {
  Application early(hooked(subject()));
  ASSERT_EQ(early.ask("map data"), "0");
  must(early->dump(criu(), path("image"), soon()));
  must(early->record_open_files(path("journal"), 1));
  run("mv data moved; cp moved data");
  EXPECT_THAT(failure_of(journal_.begin(1)), HasSubstr("files/data was renamed"));
  EXPECT_THAT(failure_of(early->record_open_files(path("journal"), 2)), HasSubstr("files/moved"));
}

TEST_F(FileJournalTest, NoPathChangesUntilEveryRankIsRestored) {
  run("echo old >data");
  must(journal_.begin_restore(2));
  must(journal_.end_restore(0));
  Application first(hooked(shell()));
  first.tell("mv data moved");
  usleep(200'000);
  EXPECT_EQ(contents("data"), "old\n");
  must(journal_.end_restore(1));
  EXPECT_EQ(first.answer(), "0");
  EXPECT_EQ(contents("moved"), "old\n");
}

TEST_F(FileJournalTest, CutsInTheMidstOfReopeningALogLoseAndRepeatNoLine) {
  auto application = std::make_unique<Application>(hooked(subject()));
  application->ask("churn log");
  for (uint64_t cut = 1; cut <= 5; ++cut) {
    const std::string image = take_cut(*application, cut);
    application->ask("count");
    application.reset();
    must(journal_.undo_to(cut));
    must(journal_.forget_before(cut));
    application = std::make_unique<Application>(image);
  }
  std::string expected;
  const int lines = std::stoi(application->ask("rest"));
  for (int line = 1; line <= lines; ++line) expected += fmt::format("{}\n", line);
  EXPECT_TRUE(contents("log") == expected);
}

TEST_F(FileJournalTest, ChangeThatCannotBeJournalledMakesUndoRefuse) {
  run("echo old >data");
  must(journal_.begin(1));
  // The limit leaves room for the new contents, and not for the journal's copy of the old.
  run("trap '' XFSZ; ulimit -f 1; echo new >data; echo new >created");
  const Listing before = listing();
  EXPECT_THAT(failure_of(journal_.undo_to(1)), HasSubstr("files/data"));
  EXPECT_EQ(listing(), before);
  must(journal_.begin(2));
  must(journal_.undo_to(2));
}

TEST_F(FileJournalTest, WithTheJournalGoneAChangeIsRefused) {
  run("echo old >data");
  must(remove_tree(path("journal")));
  Application application(hooked(spec({"sh", "-c", "echo new >data"})));
  EXPECT_THAT(application.output_line(), HasSubstr("refusing to change a file"));
  EXPECT_NE(application.wait().exit_code, 0);
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(FileJournalTest, UndoDoesNotFollowALinkThatTookADirectorysPlace) {
  run("mkdir results theirs; echo precious >theirs/log");
  must(journal_.begin(1));
  run("echo line >results/log");
  must(remove_tree(path("files/results")));
  ASSERT_EQ(symlink("theirs", path("files/results").c_str()), 0);
  EXPECT_THAT(failure_of(journal_.undo_to(1)), HasSubstr("a link now leads"));
  EXPECT_EQ(contents("theirs/log"), "precious\n");
}

TEST_F(FileJournalTest, OutsidersFilesAreLeftAlone) {
  run("mkdir results; rm -f stop; echo line >>results/log");
  must(publish_file(path("files/stop"), bytes_of("theirs")));
  must(publish_file(path("files/results/notes"), bytes_of("theirs")));
  must(journal_.undo_to(0));
  EXPECT_EQ(contents("stop"), "theirs");
  EXPECT_THAT(must(list_directory(path("files/results"))), testing::ElementsAre("notes"));
}

}  // namespace
}  // namespace reprise::test
