// Verdicts from machine code, as a job meets them, and --check-footprints.
#include <sys/stat.h>

#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

const Words kAliasingVerdicts{"idempotent", "not_idempotent", "idempotent"};
const Words kTensorVerdicts{"idempotent", "not_idempotent", "idempotent",
                            "idempotent", "idempotent",     "idempotent"};

class Sass : public JobTest {
 protected:
  Sass() { surroundings_.environment = {"XDG_CACHE_HOME=" + path("cache")}; }

  static Words from(const std::string& listing) {
    return {"--no-probes", "--fresh", "--analysis", listing, "--verdicts", "verdicts.jsonl"};
  }

  Words verdicts() {
    Words all;
    for (const json& line : json_lines(read("verdicts.jsonl"))) all.push_back(line["verdict"]);
    return all;
  }

  // Puts a script in the real one's place, which runs `before` ahead of each listing.
  void wrap_disassembler(const std::string& before) {
    write("nvdisasm", "#!/bin/sh\n[ \"$1\" = --version ] || { " + before + "; }\nexec " +
                          REPRISE_SOURCE_DIR "/.deps/cuda/bin/nvdisasm \"$@\"\n");
    ASSERT_EQ(chmod(path("nvdisasm").c_str(), 0700), 0);
    name_disassembler(path("nvdisasm"));
  }
  void name_disassembler(const std::string& file) {
    surroundings_.environment.push_back("REPRISE_NVDISASM=" + file);
  }

  const Words aliasing_{program("aliasing_sm90")};
};

TEST_F(Sass, GivesVerdictsFromWhichFaultsAreRunAgainForEachArchitecture) {
  const Words faults{"--inject", "kernel:launch=0", "--inject", "kernel:launch=1"};
  for (const char* name : {"aliasing_sm80", "aliasing_sm90", "aliasing_sm100"}) {
    SCOPED_TRACE(name);
    expect_survives(1, from("sass") + faults, {program(name)});
    EXPECT_EQ(verdicts(), kAliasingVerdicts) << read("verdicts.jsonl");
    EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("SASS offset 0x"));
    EXPECT_GE(count("/recoveries/reexecute"), 1);
    EXPECT_EQ(count("/recoveries/rollback"), 0);
  }
}

TEST_F(Sass, IsNotTakenByAutoWhereTheDriverCompiledPtx) {
  expect_survives(1, from("auto"), aliasing_);
  EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("PTX line"));
}

TEST_F(Sass, RanksAndJobsShareOneDisassembly) {
  wrap_disassembler("echo >>" + path("listings") + "; sleep 0.3");
  for (int job = 0; job < 2; ++job) {
    ASSERT_THAT(run(3, from("sass"), aliasing_), ExitedWith(0));
    EXPECT_EQ(count("/launches/idempotent"), 6);
    EXPECT_EQ(read("listings"), "\n");
  }
}

TEST_F(Sass, AFailureOfTheDisassemblerIsNotKept) {
  write("broken", "");
  wrap_disassembler("if rm " + path("broken") + "; then echo no room >&2; exit 1; fi");
  ASSERT_THAT(run(1, from("sass"), aliasing_), ExitedWith(0));
  EXPECT_EQ(verdicts(), Words(3, "unknown"));
  EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("nvdisasm failed: no room"));
  ASSERT_THAT(run(1, from("sass"), aliasing_), ExitedWith(0));
  EXPECT_EQ(verdicts(), kAliasingVerdicts);
}

TEST_F(Sass, ALaunchThatIsNotSampledDoesNotWaitForTheDisassembler) {
  wrap_disassembler("sleep 10");
  ASSERT_THAT(
      run(1, {"--no-probes", "--analysis", "sass", "--verify-launches", "0.000001"}, aliasing_),
      ExitedWith(0));
  EXPECT_EQ(count("/launches/unknown"), 3);
}

TEST_F(Sass, ACheckpointIsTakenWhileALaunchWaitsForTheDisassembler) {
  wrap_disassembler("echo >" + path("begun") + "; until [ -e " + path("go") +
                    " ]; do sleep 0.05; done");
  Process job = start(1, from("sass"), aliasing_);
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(path("begun")); }));
  EXPECT_THAT(verb("checkpoint"), ExitedWith(0));
  write("go", "");
  EXPECT_THAT(job.wait(), ExitedWith(0));
  EXPECT_EQ(verdicts(), kAliasingVerdicts);
}

TEST_F(Sass, WithoutTheDisassemblerRunSaysWhatIsLost) {
  name_disassembler(path("missing"));
  const Outcome refused = run(1, from("sass"), aliasing_);
  EXPECT_THAT(refused, ExitedWith(kOwnFailure));
  EXPECT_THAT(refused.err, AllOf(HasSubstr("REPRISE_NVDISASM"), HasSubstr("--analysis ptx")));

  const Outcome warned = run(1, from("auto"), aliasing_);
  EXPECT_THAT(warned, ExitedWith(0));
  EXPECT_THAT(warned.err, AllOf(HasSubstr("kernels without PTX"), HasSubstr("REPRISE_NVDISASM")));
  EXPECT_EQ(verdicts(), kAliasingVerdicts);
  EXPECT_THAT(run(1, from("ptx"), aliasing_).err, Not(HasSubstr("nvdisasm")));
}

TEST_F(Sass, TensorMapsBoundTheCopiesThroughThem) {
  const Words faults{"--inject", "kernel:launch=1", "--inject", "kernel:launch=4"};
  expect_survives(1, from("sass") + faults, {program("tensors")});
  EXPECT_EQ(verdicts(), kTensorVerdicts) << read("verdicts.jsonl");
  EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("writes through the tensor of"));
  EXPECT_GE(count("/recoveries/reexecute"), 1);
  EXPECT_EQ(count("/recoveries/rollback"), 0);
}

TEST_F(Sass, TensorMapsAreKnownAfterARestore) {
  expect_survives(1, from("sass") + Words{"--every", "2launches", "--inject", "kill:launch=3"},
                  {program("tensors")});
  expect_never_from_the_beginning();
  EXPECT_EQ(verdicts(), kTensorVerdicts) << read("verdicts.jsonl");
}

TEST_F(Sass, ALaunchThatUsesATensorMapThatWasChangedIsUnknown) {
  ASSERT_THAT(run(1, from("sass"), {program("tensors"), "tampered"}), ExitedWith(1));
  EXPECT_EQ(verdicts().at(0), "unknown");
  EXPECT_THAT(read("verdicts.jsonl"), HasSubstr("not seen being encoded"));
}

TEST_F(Sass, TheCpuDeviceTrapsOnATensorMapThatWasChanged) {
  const Outcome outcome = run(1, {"--unprotected"}, {program("tensors"), "tampered"});
  EXPECT_THAT(outcome, ExitedWith(1));
  EXPECT_THAT(outcome.err, HasSubstr("a tensor map that the driver did not encode"));
}

class Footprints : public Sass {
 protected:
  static Words checking(const std::string& listing) {
    return from(listing) + Words{"--check-footprints", "1"};
  }

  int checked() {
    return static_cast<int>(
        std::ranges::count_if(json_lines(read("verdicts.jsonl")),
                              [](const json& line) { return line.value("checked", false); }));
  }
};

TEST_F(Footprints, ThatAreRightPassAndLeaveTheResultAlone) {
  expect_survives(1, checking("ptx"), {program("strays"), "none"});
  EXPECT_EQ(checked(), 3);
  expect_survives(1, checking("sass"), {program("tensors")});
  EXPECT_EQ(checked(), 6);
}

TEST_F(Footprints, AWriteOutsideOneStopsTheJob) {
  const Outcome outcome = run(1, checking("sass"), {program("strays"), "write"});
  EXPECT_THAT(outcome, RefusedWith("scatter, at launch 1, wrote outside its footprint"));
}

TEST_F(Footprints, AnIdempotentLaunchThatDiffersOnASecondRunStopsTheJob) {
  const Outcome outcome = run(1, checking("sass"), {program("strays"), "read"});
  EXPECT_THAT(outcome, RefusedWith("gather, at launch 2, was called idempotent"));
}

TEST_F(Footprints, AreNotCheckedWithOptionsThatWouldMislead) {
  for (const Words& options : {Words{"--check-footprints", "2"}, checking("off"),
                               checking("ptx") + Words{"--inject", "kernel:launch=0"}}) {
    const Outcome outcome = run(1, options, aliasing_);
    EXPECT_THAT(outcome, RefusedWith("--check-footprints"));
  }
}

}  // namespace
}  // namespace reprise::end_to_end
