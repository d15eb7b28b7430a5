// What `run` makes of a torchrun command, and the variables that it gives ranks.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>

#include "common/base/scratch.h"
#include "coordinator/supervisor/casting.h"
#include "coordinator/supervisor/installation.h"
#include "coordinator/supervisor/meeting.h"
#include "coordinator/supervisor/torchrun.h"

namespace reprise {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Words = std::vector<std::string>;

class Torchrun : public testing::Test {
 protected:
  Torchrun() {
    write_program(python_, "");
    install("#!" + python_);
  }
  ~Torchrun() override {
    for (const std::string& name : set_) unsetenv(name.c_str());
  }

  static void write_program(const std::string& path, const std::string& text) {
    std::ofstream(path) << text;
    chmod(path.c_str(), 0700);
  }
  void install(const std::string& opening) {
    write_program(torchrun_, opening + "\nimport sys\nfrom torch.distributed.run import main\n");
  }
  void set(const std::string& name, const std::string& value) {
    setenv(set_.emplace_back(name).c_str(), value.c_str(), 1);
  }

  [[nodiscard]] Words command(Words arguments) const {
    arguments.insert(arguments.begin(), torchrun_);
    return arguments;
  }
  [[nodiscard]] Result<Workers> read(const Words& arguments) const {
    return read_torchrun(command(arguments)).value_or(Error{"not torchrun"});
  }
  [[nodiscard]] Workers workers(const Words& arguments) const {
    Result<Workers> found = read(arguments);
    EXPECT_TRUE(found) << found.error().text();
    return found ? found.take() : Workers{};
  }
  [[nodiscard]] std::string objection(const Words& arguments) const {
    const Result<Workers> found = read(arguments);
    return found ? "none" : found.error().cause;
  }

  const Scratch folder_ = Scratch::make(1).take();
  const std::string python_ = folder_.path() + "/python3";
  const std::string torchrun_ = folder_.path() + "/torchrun";
  Words set_;
};

TEST_F(Torchrun, TakesEverySpellingOfAnOption) {
  for (const Words& words : std::vector<Words>{{"--nproc-per-node", "3", "a.py"},
                                               {"--nproc_per_node=3", "a.py"},
                                               {"--nnode=1:1", "--nproc-per", "3", "a.py"},
                                               {"--nproc-per-node=2", "--nproc=3", "--", "a.py"}}) {
    EXPECT_EQ(workers(words).count, "3");
    EXPECT_THAT(workers(words).command, ElementsAre(python_, "-u", "a.py"));
  }
}

TEST_F(Torchrun, LeavesTheScriptItsArguments) {
  EXPECT_THAT(workers({"a.py", "--nnodes", "2", "--", "-m"}).command,
              ElementsAre(python_, "-u", "a.py", "--nnodes", "2", "--", "-m"));
  EXPECT_THAT(workers({"-m", "a.b", "c"}).command, ElementsAre(python_, "-u", "-m", "a.b", "c"));
  EXPECT_THAT(workers({"--no_python", "./a", "b"}).command, ElementsAre("./a", "b"));
}

TEST_F(Torchrun, ReadsItsVariables) {
  set("PET_NPROC_PER_NODE", "5");
  set("PET_MODULE", "1");
  set("PYTHON_EXEC", "other");
  EXPECT_EQ(workers({"a"}).count, "5");
  EXPECT_EQ(workers({"--nproc-per-node=2", "a"}).count, "2");
  EXPECT_THAT(workers({"a"}).command, ElementsAre("other", "-u", "-m", "a"));
  set("PET_NNODES", "2");
  EXPECT_THAT(objection({"a"}), HasSubstr("--nnodes 2"));
}

TEST_F(Torchrun, KeepsOnlyAPortThatItsWorkersWouldGet) {
  const auto port = [&](const Words& words) { return workers(words).environment["MASTER_PORT"]; };
  EXPECT_EQ(port({"--master_port", "1234", "a"}), "1234");
  EXPECT_EQ(port({"--rdzv-endpoint", "here:1234", "a"}), "1234");
  EXPECT_EQ(port({"--standalone", "--master-port", "1234", "a"}), "");
  EXPECT_EQ(port({"--rdzv-backend=c10d", "--rdzv-endpoint=here:1234", "a"}), "");
  EXPECT_EQ(port({"a"}), "");
}

TEST_F(Torchrun, IsLeftToDoWhatOnlyItCan) {
  EXPECT_THAT(objection({"--nnodes=1:4", "a"}), HasSubstr("--nnodes 1:4"));
  EXPECT_THAT(objection({"-t", "3", "a"}), HasSubstr("--tee 3"));
  EXPECT_THAT(objection({"--run_path", "a"}), HasSubstr("--run-path"));
  EXPECT_THAT(objection({"--nproc-per-node=0", "a"}), HasSubstr("--nproc-per-node 0"));
  EXPECT_THAT(objection({"--novel", "a"}), HasSubstr("--novel is not known"));
  EXPECT_THAT(objection({"--ma", "1", "a"}), HasSubstr("--ma is not known"));
  EXPECT_THAT(objection({"--standalone=1", "a"}), HasSubstr("malformed"));
  EXPECT_THAT(objection({"--role"}), HasSubstr("malformed"));
  EXPECT_THAT(objection({"--standalone"}), HasSubstr("no script"));
  EXPECT_THAT(objection({"--no-python", "-m", "a"}), HasSubstr("contradicts"));
  EXPECT_THAT(objection({"a", "--gpu=${local_rank}"}), HasSubstr("fill in"));
}

TEST_F(Torchrun, FindsTheInterpreterAsInstallersNameIt) {
  for (const std::string& opening :
       {"#!" + python_ + " -s", "#!/usr/bin/env " + python_,
        "#!/bin/sh\n'''exec' " + python_ + " \"$0\" \"$@\"\n' '''",
        "#!/bin/sh\n'''exec' '" + python_ + "' \"$0\" \"$@\"\n' '''"}) {
    install(opening);
    EXPECT_THAT(workers({"a"}).command, ElementsAre(python_, "-u", "a")) << opening;
  }
  install("#!/bin/sh\n'''exec' \"$(dirname \"$0\")\"/python \"$0\" \"$@\"\n' '''");
  EXPECT_THAT(objection({"a"}), HasSubstr("which Python"));
  write_program(torchrun_, "#!/usr/bin/env bash\nexec other \"$@\"\n");
  EXPECT_THAT(objection({"a"}), HasSubstr("which Python"));
}

TEST_F(Torchrun, IsKnownAsAModuleToo) {
  const Cast cast =
      Cast::of({.command = {python_, "-m", "torch.distributed.run", "--nproc_per_node=2", "a"}},
               false, true);
  EXPECT_EQ(cast.ranks, "2");
  EXPECT_THAT(cast.command, ElementsAre(python_, "-u", "a"));
  EXPECT_FALSE(read_torchrun({python_, "a.py", "-m", "torch.distributed.run"}));
  EXPECT_FALSE(read_torchrun({"sh", "-c", "torchrun a"}));
}

TEST_F(Torchrun, GivesSeveralWorkersAThreadEachUnlessTold) {
  const auto settings = [&](const std::string& count) {
    return Cast::of({.command = command({"--nproc-per-node", count, "a"})}, false, true).settings();
  };
  unsetenv("OMP_NUM_THREADS");
  EXPECT_THAT(settings("2"), Contains("OMP_NUM_THREADS=1"));
  EXPECT_THAT(settings("1"), Not(Contains("OMP_NUM_THREADS=1")));
  set("OMP_NUM_THREADS", "4");
  EXPECT_THAT(settings("2"), Not(Contains("OMP_NUM_THREADS=1")));
}

TEST_F(Torchrun, StaysWhereTheRanksAreGiven) {
  const Words words = command({"--nproc-per-node=2", "a"});
  EXPECT_EQ(Cast::of({.has_ranks = true, .command = words}, false, true).command, words);
  EXPECT_EQ(Cast::of({.command = words}, true, true).command, words);
}

TEST(Workers, AreCountedByGpusOrCores) {
  EXPECT_EQ(*count_workers("3", 8), 3);
  EXPECT_EQ(*count_workers("gpu", 999), 999);
  EXPECT_EQ(*count_workers("auto", 999), 999);
  EXPECT_EQ(*count_workers("auto", 0), *count_workers("cpu", 999));
  EXPECT_FALSE(count_workers("gpu", 0));
}

TEST(RankVariables, AreOnlyThoseWantedAndKnown) {
  const Words names{"RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"};
  const MeetingPoint point = MeetingPoint::parse("192.0.2.1:12345");
  EXPECT_THAT(
      rank_settings(names, {3, 4, 1, 2}, point),
      ElementsAre("RANK=3", "LOCAL_WORLD_SIZE=2", "MASTER_ADDR=192.0.2.1", "MASTER_PORT=12345"));
  EXPECT_THAT(rank_settings(names, {3, 4, 3, 4}, point), Contains("MASTER_ADDR=127.0.0.1"));
  EXPECT_THAT(rank_settings({"MASTER_ADDR", "MASTER_PORT"}, {3, 4, 1, 2}, {}), IsEmpty());
}

TEST(RankVariables, ReadSlurmsLists) {
  EXPECT_EQ(tasks_on_node("2(x3),1", 2), 2);
  EXPECT_EQ(tasks_on_node("2(x3),1", 3), 1);
  EXPECT_EQ(tasks_on_node("2(x3),1", 4), 0);
  EXPECT_EQ(first_host_in("r[1-2]gpu[07-09,12],login"), "r1gpu07");
  EXPECT_EQ(first_host_in("a,b[1-2]"), "a");
}

}  // namespace
}  // namespace reprise
