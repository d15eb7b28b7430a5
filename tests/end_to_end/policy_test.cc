// Jobs whose checkpoints a policy places, and the verbs that train and compare policies.
#include <filesystem>

#include "coordinator/policy/simulation/job_shape.h"
#include "tests/end_to_end/job.h"

namespace reprise::end_to_end {
namespace {

using testing::Each;
using testing::StartsWith;

class Placement : public JobTest {
 protected:
  Outcome policy(Words words) {
    words.insert(words.begin(), {reprise_program(), "policy"});
    return Process(words, surroundings_).wait();
  }
  Outcome eval(const Words& options) {
    Words words{"eval", "--trace", "trace.csv"};
    words.insert(words.end(), options.begin(), options.end());
    return policy(words);
  }
  void write_trace() {
    std::string text = "node;minutes\n";
    for (int failure = 1; failure <= 60; ++failure)
      text += "n1;" + std::to_string(failure * 300 + failure * failure * 7 % 290) + "\n";
    write("trace.csv", text);
  }
  bool commits(size_t checkpoints) {
    return eventually([&] {
      return std::filesystem::exists(path("job/events.jsonl")) &&
             events("committed").size() >= checkpoints;
    });
  }
  // Runs a job that would never end until it has that many checkpoints in all.
  void run_until(size_t checkpoints, int ranks, const Words& options, const Words& command) {
    Process job = start(ranks, options, command);
    ASSERT_TRUE(commits(checkpoints));
    ASSERT_THAT(verb("checkpoint", {"--stop"}), ExitedWith(0));
    ASSERT_THAT(job.wait(), ExitedWith(kRunAgain));
  }
  // Of the checkpoints that the policy asked for, after the first.
  std::vector<std::string> placed(const char* field) {
    std::vector<std::string> values;
    for (const json& event : events("committed")) {
      if (event.at("checkpoint") != 1 && !event.at("text").get<std::string>().empty())
        values.push_back(event.at(field));
    }
    EXPECT_FALSE(values.empty());
    return values;
  }
};

TEST_F(Placement, AJobComesBackFromThePolicysCheckpointsAndSaysWhyItTookThem) {
  const Words command = {program("stepper"), "20"};
  const Words options = {"--mtbf", "2s", "--local-dir", "job/nodes", "--inject", "kill:launch=14"};
  hold_at_work(10);
  Process job = start(2, options, command);
  ASSERT_TRUE(commits(4));
  EXPECT_THAT(verb("status").out, ContainsRegex("decision .* of work is at risk"));
  let_go(10);
  const Outcome outcome = job.wait();
  ASSERT_THAT(outcome, ExitedWith(0));
  expect_undisturbed(outcome.out, 2, command);
  EXPECT_GE(events("recovery").at(0).at("checkpoint"), 4);
  EXPECT_THAT(placed("text"), Each(HasSubstr("of work is at risk")));
  EXPECT_THAT(verb("report").out, ContainsRegex("placement +to .*, by (learned|analytic): "));
  const json report = json::parse(verb("report", {"--json"}).out);
  EXPECT_THAT(report["checkpoints"][0].value("reason", ""),
              HasSubstr("shows what a checkpoint costs"));
  EXPECT_EQ(report["last_decision"], json::parse(verb("status", {"--json"}).out)["last_decision"]);
}

TEST_F(Placement, ThePolicyCutsWhereTheReferenceJobIsCheapestAndItsLogCanBeLearnedFrom) {
  const Words command = {train().front(), "--steps", "100000000"};
  // No launch then comes before its kernel's summary.
  run_until(8, 4, {"--mtbf", "5s", "--verdicts", "verdicts"}, command);
  const policy::JobShape reference = policy::reference_shape();
  const json report = json::parse(verb("report", {"--json"}).out);
  const json& positions = report["cost_model"]["positions"];
  ASSERT_EQ(positions.size(), reference.positions.size());
  const json& cut = report["checkpoints"][7];
  const double allocated = cut["allocated_bytes"];
  EXPECT_NEAR(cut["device_bytes"].get<double>() / allocated, reference.positions.back().stored,
              1e-3);
  for (size_t at = 0; at < positions.size(); ++at) {
    EXPECT_NEAR(1 - positions[at]["regenerable_bytes"].get<double>() / allocated,
                reference.positions[at].loaded, 1e-3);
  }

  const Outcome trained =
      policy({"train", "--dir", "job", "--rounds", "1", "--out", "own", "--json"});
  ASSERT_THAT(trained, ExitedWith(0));
  EXPECT_THAT(trained.err, HasSubstr("round 1 of 1"));
  EXPECT_GT(json::parse(trained.out)["logged_decisions"], 8);
  write_trace();
  const json own = json::parse(eval({"--dir", "job", "--policy", "own", "--json"}).out);
  EXPECT_EQ(own["job"]["tiers"], json{"job"});
  run_until(events("committed").size() + 1, 4, {"--mtbf", "5s", "--policy", "own"}, command);
}

TEST_F(Placement, YoungDalyKeepsToTheJobDirectory) {
  hold_at_work(3);
  run_until(3, 2, {"--policy", "young-daly", "--mtbf", "2s", "--local-dir", "job/nodes"},
            {program("stepper"), "9"});
  EXPECT_THAT(placed("text"), Each(StartsWith("young-daly: ")));
  EXPECT_THAT(placed("tier"), Each("job"));
}

TEST_F(Placement, MaxLossOverrulesAPeriod) {
  hold(3);
  run_until(3, 1, {"--every", "10h", "--max-loss", "1s", "--local-dir", "job/nodes"},
            {program("stepper"), "9"});
  EXPECT_THAT(placed("text"), Each(HasSubstr("nears --max-loss")));
  EXPECT_THAT(placed("tier"), Each("job"));
}

TEST_F(Placement, AJobStopsBeforeItsDeadlineAndResumes) {
  const Words command = {program("stepper"), "9"};
  hold(3);
  // The first job on a machine would spend some of that time on its probes.
  const Outcome stopped =
      run(1, {"--no-probes", "--policy", "analytic", "--deadline", "8s"}, command);
  ASSERT_THAT(stopped, ExitedWith(kRunAgain));
  EXPECT_THAT(stopped.err, HasSubstr("the deadline is near"));
  EXPECT_EQ(events("committed").back().at("stopped"), true);
  let_go(3);
  expect_undisturbed(stopped.out + run(1, {}, command).out, 1, command);
}

TEST_F(Placement, EvalComparesFivePoliciesOnTheReferenceJob) {
  write_trace();
  const Outcome outcome = eval({"--json", "--plot", "plot.svg"});
  ASSERT_THAT(outcome, ExitedWith(0));
  const json result = json::parse(outcome.out);
  const json& waste = result["waste"];
  EXPECT_EQ(waste.size(), 5);
  for (const char* baseline : {"fixed", "young_daly"}) {
    EXPECT_LT(waste["learned"].get<double>(), 0.7 * waste[baseline].get<double>());
    EXPECT_LT(result["intervals"][baseline][0], waste[baseline]);
  }
  EXPECT_LT(waste["clairvoyant"], waste["analytic"]);
  EXPECT_EQ(result["trace"]["failures"], 60);
  EXPECT_THAT(read("plot.svg"), AllOf(StartsWith("<svg"), HasSubstr("clairvoyant")));
  EXPECT_EQ(eval({"--json"}).out, outcome.out);
  EXPECT_THAT(eval({}).out, ContainsRegex("learned +[0-9.]+% .* to .*#"));
}

TEST_F(Placement, BadInputIsRefusedWithARemedyAndLosesNothing) {
  write_trace();
  const std::string trace = read("trace.csv");
  write("one.csv", "seconds\n5\n5\n");
  write("plain.csv", "time\n5\n9\n");
  EXPECT_THAT(policy({"eval", "--trace", "missing.csv"}), RefusedWith("check --trace"));
  EXPECT_THAT(policy({"eval", "--trace", "one.csv"}), RefusedWith("one moment"));
  EXPECT_THAT(policy({"eval", "--trace", "plain.csv"}), RefusedWith("--time-unit"));
  EXPECT_THAT(eval({"--plot", "trace.csv"}), RefusedWith("would overwrite"));
  EXPECT_THAT(eval({"--node-loss", "20%"}), RefusedWith("like 0.2"));
  EXPECT_THAT(eval({"--policy", "trace.csv"}), RefusedWith("not a whole policy file"));
  EXPECT_THAT(policy({"train", "--out", "trace.csv"}), RefusedWith("holds no policy"));
  EXPECT_THAT(policy({"train", "--rounds", "0"}), RefusedWith("from 1 to"));
  EXPECT_THAT(policy({"eval"}), RefusedWith("reprise policy eval --help"));
  EXPECT_THAT(run(1, {"--policy", "analytical"}, train()), RefusedWith("use learned, analytic"));
  EXPECT_THAT(run(1, {"--policy", "trace.csv"}, train()), RefusedWith("not a whole policy file"));
  EXPECT_THAT(run(1, {"--policy", "analytic", "--every", "1s"}, train()),
              RefusedWith("leave one of them out"));
  EXPECT_THAT(run(1, {"--mtbf", "0s"}, train()), RefusedWith("above zero"));
  EXPECT_FALSE(std::filesystem::exists(path("job")));
  EXPECT_EQ(read("trace.csv"), trace);
}

}  // namespace
}  // namespace reprise::end_to_end
