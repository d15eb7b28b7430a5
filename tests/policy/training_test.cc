// Training, what it learns from, and the files that it writes.
#include <gmock/gmock.h>

#include "coordinator/policy/training/learner.h"
#include "coordinator/policy/training/logged_runs.h"
#include "coordinator/policy/training/trainer.h"
#include "tests/policy/support.h"

namespace reprise::policy {
namespace {

using testing::HasSubstr;

std::string trained(uint64_t seed) {
  return format_policy(train({.seed = seed, .rounds = 2}, [](const Round&) {}), "");
}

TEST(Training, ASeedGivesOnePolicy) {
  const std::string first = trained(5);
  EXPECT_TRUE(parse_policy(first));
  EXPECT_TRUE(first == trained(5));
  EXPECT_FALSE(first == trained(6));
}

// The network is told nothing but what was wasted.
TEST(Training, LearnsThatFailuresComeMoreOftenThanTheRuleBelieves) {
  const JobCosts costs = flat_costs(10);
  const Hazard hazard = FailureWatch(50000).hazard();
  const auto at = [&](double worked) { return situate(costs, {{worked, worked, worked}}, hazard); };
  Dice dice(1);
  std::vector<Experience> buffer;
  while (buffer.size() < 4096) {
    const double worked = dice.between(0, 1500);
    const Situation now = at(worked);
    const double window = now.window_seconds;
    Experience& experience = buffer.emplace_back(now);
    const ByLevel<double> rates{3 * hazard.rate};
    experience.add(now, kGoOn, {window}, at(worked + window), rates);
    experience.add(now, kJob, {0, 10, 0, window - 10}, at(window - 10), rates);
  }
  Learner learner(dice);
  const auto checkpoints_at = [&](double worked) {
    const Situation now = at(worked);
    const ByAction<float> values = learner.network().values(view_of(now, Outlook(now)));
    return values[kJob] < values[kGoOn];
  };
  // The best interval is 577 s, and the rule's 1000 s.
  EXPECT_FALSE(checkpoints_at(700));
  for (int sweep = 0; sweep < 150; ++sweep)
    learner.sweep(buffer, sweep < 100 ? 3e-3F : 3e-4F, dice);
  EXPECT_TRUE(checkpoints_at(700));
  EXPECT_FALSE(checkpoints_at(300));
}

TEST(Training, LearnsFromLoggedDecisionsThatNoFailureCameBetween) {
  const Hazard hazard = FailureWatch(50000).hazard();
  const auto logged = [&](double seconds, uint64_t epoch, double worked, size_t action) {
    return LoggedDecision{
        seconds, epoch, 4, {action}, situate(flat_costs(10), {{worked, worked, worked}}, hazard)};
  };
  const std::vector decisions{logged(0, 1, 800, kGoOn), logged(120, 1, 920, kJob),
                              logged(150, 1, 0, kGoOn), logged(900, 2, 10, kGoOn)};
  const auto waste_with = [&](double stall_seconds) {
    const JobEvent event{
        .kind = EventKind::kCommitted, .checkpoint = 4, .stall_seconds = stall_seconds};
    const std::vector<Experience> experiences = experiences_from(decisions, {&event, 1});
    EXPECT_EQ(experiences.size(), 2);
    return experiences.at(1).outcomes[kJob].value().waste;
  };
  EXPECT_NEAR(waste_with(30) - waste_with(10), 2, 0.1);
  EXPECT_EQ(experiences_from(decisions, {}).size(), 1);
}

TEST(PolicyFile, GivesBackItsNetworkExactly) {
  const Network network = shipped_policy();
  const Network read = parse_policy(format_policy(network, "a test")).take();
  EXPECT_EQ(read.second.weights, network.second.weights);
  EXPECT_EQ(read.most, network.most);
}

TEST(PolicyFile, IsRefusedWithItsCause) {
  const std::string text = format_policy(shipped_policy(), "");
  const auto refusal = [&](const std::string& old, const std::string& fresh) {
    return parse_policy(std::string(text).replace(text.find(old), old.size(), fresh))
        .error()
        .text();
  };
  EXPECT_THAT(refusal("policy\": 1", "policy\": 2"), HasSubstr("has format 2"));
  EXPECT_THAT(refusal("burstiness", "other"), HasSubstr("other features"));
  EXPECT_THAT(refusal("last_biases\": [", "last_biases\": [1,"), HasSubstr("damaged"));
  EXPECT_THAT(refusal("most\": [", "most\": [-"), HasSubstr("damaged"));
  EXPECT_THAT(refusal("checksum", "sum"), HasSubstr("not a whole policy"));
  for (const std::string& other : {text.substr(0, 999), std::string(), std::string("[1]")})
    EXPECT_THAT(parse_policy(other).error().remedy, HasSubstr("reprise policy train"));
}

}  // namespace
}  // namespace reprise::policy
