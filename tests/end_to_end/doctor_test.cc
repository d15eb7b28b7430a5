// The doctor, and the path that `run` takes, on a CPU device that fails as real drivers are said
// to.
#include <filesystem>

#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

class Doctor : public JobTest {
 protected:
  Doctor() { set_flaws(""); }

  void set_flaws(const std::string& flaws) {
    surroundings_.environment = {"XDG_CACHE_HOME=" + path("cache"), "REPRISE_CPU_FLAWS=" + flaws};
  }
  // Gives the path, and keeps the checks by name.
  std::string examine(const Words& options = {}) {
    const Outcome outcome = verb("doctor", Words{"--json", "--device", "cpu"} + options);
    const json report = json::parse(outcome.out);
    EXPECT_THAT(outcome, ExitedWith(report.at("protected") ? 0 : 1));
    for (const json& check : report.at("checks")) {
      checks_[check.at("name")] = check;
      const bool bad = check.at("result") == "warn" || check.at("result") == "fail";
      EXPECT_EQ(!check.at("remedy").get<std::string>().empty(), bad) << check;
    }
    return report.at("path");
  }
  std::string result_of(const std::string& name) { return checks_.at(name).at("result"); }
  std::string text_of(const std::string& name) { return checks_.at(name).at("text"); }
  Outcome run_on_cpu(int ranks, const Words& options, const Words& command) {
    return run(ranks, Words{"--device", "cpu"} + options, command);
  }

  std::map<std::string, json> checks_;
  const Words stepper_ = {program("stepper"), "10"};
};

TEST_F(Doctor, PassesASoundMachineAndRunUsesWhatItFound) {
  EXPECT_EQ(examine(), "agent");
  for (const char* name : {"driver",         "gpus",          "compute_mode",
                           "nccl",           "mpi",           "criu",
                           "namespaces",     "ptrace",        "second_context",
                           "agent_memory",   "driver_memory", "memory_after_fault",
                           "pinned_memory",  "memory_pools",  "restore_agent",
                           "restore_driver", "nccl_agent",    "nccl_driver",
                           "forked_child",   "without_root",  "visible_devices",
                           "graphs",         "disassembler"}) {
    EXPECT_EQ(result_of(name), "pass") << checks_[name];
  }
  EXPECT_THAT(text_of("pytorch_launches"), HasSubstr("needs PyTorch"));
  EXPECT_FALSE(std::filesystem::exists(path("job")));
  EXPECT_THAT(run_on_cpu(2, {}, stepper_).err, IsEmpty());
}

TEST_F(Doctor, RunProbesOnceForEachDeviceAndSurvivesADamagedCache) {
  const auto probes = [&] {
    return run_on_cpu(1, {"--fresh"}, stepper_).err.find("testing this machine") !=
           std::string::npos;
  };
  EXPECT_TRUE(probes());
  EXPECT_FALSE(probes());
  for (const auto& [name, contents] : files_under("cache"))
    write("cache/" + name, contents.substr(0, 9));
  EXPECT_TRUE(probes());
  set_flaws("pool_obstacle");
  EXPECT_TRUE(probes());
}

TEST_F(Doctor, AHangIsAResult) {
  set_flaws("hanging_restore");
  EXPECT_EQ(examine({"--timeout", "5s"}), "reexecute");
  EXPECT_THAT(text_of("driver_memory"), HasSubstr("did not end within 5 s"));
  EXPECT_THAT(checks_["driver_memory"]["remedy"].get<std::string>(), HasSubstr("--timeout"));
}

TEST_F(Doctor, WarnsOfWhatOnlySomeJobsNeed) {
  set_flaws("undumpable_child,pool_obstacle,fixed_visibility");
  EXPECT_EQ(examine(), "agent");
  for (const char* name : {"forked_child", "memory_pools", "visible_devices"}) {
    EXPECT_EQ(result_of(name), "warn") << name;
  }
}

TEST_F(Doctor, NamesWhatTheHostLacks) {
  surroundings_.environment.emplace_back("REPRISE_CRIU=/bin/false");
  surroundings_.environment.emplace_back("REPRISE_NVDISASM=/bin/true");
  EXPECT_EQ(examine(), "reexecute");
  EXPECT_EQ(result_of("criu"), "fail");
  EXPECT_EQ(result_of("disassembler"), "warn");
  EXPECT_THAT(text_of("disassembler"), HasSubstr("kernels without PTX"));
  EXPECT_EQ(result_of("restore_agent"), "skip");
  write("job", "a file");
  EXPECT_EQ(examine(), "none");
  EXPECT_EQ(result_of("directory_space"), "fail");
  EXPECT_THAT(verb("doctor", {"--timeout", "soon"}), ExitedWith(kOwnFailure));
}

TEST_F(Doctor, AJobIsNotResumedByAPathThatFailsHere) {
  const Words options = {"--inject", "preempt:launch=5"};
  const Outcome first = run_on_cpu(1, options, stepper_);
  ASSERT_THAT(first, ExitedWith(kRunAgain));
  const auto stored = files_under("job/store");
  const auto expect_refused = [&](const std::string& flaws, const Words& settings,
                                  const char* words) {
    set_flaws(flaws);
    surroundings_.environment = surroundings_.environment + settings;
    const Outcome outcome = run_on_cpu(1, options, stepper_);
    EXPECT_THAT(outcome, RefusedWith(words));
    EXPECT_TRUE(files_under("job/store") == stored);
  };
  expect_refused("private_imports", {}, "agent_memory");
  expect_refused("fixed_visibility", {"REPRISE_CPU_DEVICES=2", "CUDA_VISIBLE_DEVICES=1,0"},
                 "unset CUDA_VISIBLE_DEVICES");
  set_flaws("");
  surroundings_.environment =
      surroundings_.environment + Words{"REPRISE_CPU_DEVICES=2", "CUDA_VISIBLE_DEVICES=1,0"};
  expect_undisturbed(first.out + run_on_cpu(1, options, stepper_).out, 1, stepper_);
}

TEST_F(Doctor, RanksMayShareADeviceOrRenumberTheirs) {
  const Words options = {"--fresh", "--every", "40launches", "--inject", "kill:rank=1,launch=60"};
  const Words renumbered =
      Words{"sh", "-c", R"(CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec "$@")", "sh"} + train();
  expect_undisturbed(run_on_cpu(2, options, renumbered).out, 2, train());
  expect_never_from_the_beginning();
  surroundings_.environment.emplace_back("REPRISE_CPU_DEVICES=1");
  EXPECT_THAT(run_on_cpu(2, {"--fresh"}, {"sh", "-c", "echo $NCCL_HOSTID"}).out,
              AllOf(HasSubstr("reprise-0"), HasSubstr("reprise-1")));
}

struct Fallback {
  const char* flaw;
  const char* probe;  // The one that finds it.
  std::string path;
};

void PrintTo(const Fallback& fallback, std::ostream* out) { *out << fallback.flaw; }

class DoctorFallback : public Doctor, public testing::WithParamInterface<Fallback> {};

TEST_P(DoctorFallback, IsChosenAndGivesTheRightResult) {
  const auto& [flaw, probe, chosen] = GetParam();
  set_flaws(flaw);
  const Outcome outcome = run_on_cpu(2,
                                     {"--every", "40launches", "--inject", "kernel:launch=20",
                                      "--inject", "sticky:rank=1,launch=100"},
                                     train());
  EXPECT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 2, train());
  expect_recoveries({"reexecute", "rollback"});
  EXPECT_THAT(outcome.err, HasSubstr(probe));
  EXPECT_EQ(outcome.err.find("no checkpoints") != std::string::npos, chosen == "reexecute");
  EXPECT_EQ(outcome.err.find("using --save driver") != std::string::npos, chosen == "driver");
  EXPECT_EQ(events("recovery").back().at("checkpoint") > 0, chosen != "reexecute");
  EXPECT_EQ(count("/device_bytes/stored") > 0, chosen == "agent");
}

INSTANTIATE_TEST_SUITE_P(
    Doctor, DoctorFallback,
    testing::Values(Fallback{"lost_reservations", "agent_memory", "driver"},
                    Fallback{"private_imports", "agent_memory", "driver"},
                    Fallback{"fault_spreads", "memory_after_fault", "driver"},
                    Fallback{"exclusive", "second_context", "driver"},
                    Fallback{"no_checkpoints", "driver_memory", "reexecute"},
                    Fallback{"crashing_restore", "crashed with SIGSEGV", "reexecute"},
                    Fallback{"pinned_obstacle", "pinned_memory", "reexecute"},
                    Fallback{"undumpable", "restore_driver", "reexecute"},
                    Fallback{"nccl_once", "nccl_driver", "reexecute"},
                    Fallback{"infiniband", "", "agent"}, Fallback{"pid_socket", "", "agent"}));

}  // namespace
}  // namespace reprise::end_to_end
