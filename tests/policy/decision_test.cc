// Single decisions, the estimates that they rest on, and how they are logged.
#include <gmock/gmock.h>

#include "coordinator/policy/logged_decision.h"
#include "tests/policy/support.h"

namespace reprise::policy {
namespace {

using testing::HasSubstr;

class Decisions : public testing::Test {
 protected:
  Decision decide(const Policy& policy, const Standing& standing) {
    const JobCosts choices = policy.choices(costs_);
    now_ = situate(choices, standing, watch_.hazard());
    return policy.decide(choices, now_);
  }

  JobCosts costs_ = reference_shape().costs();
  FailureWatch watch_{20000};
  Situation now_;
};

TEST_F(Decisions, GoOnUntilATierIsDueAndThenTakeTheCheapestPosition) {
  watch_.run(10000);
  for (const Policy& policy : {Policy{}, learned_policy()}) {
    EXPECT_EQ(decide(policy, {{20, 20, 20}}).action, kGoOn);
    EXPECT_EQ(decide(policy, {{800, 10000, 10000}}).action, kJob);
    const Decision near = decide(policy, {{800, 800, 800}});
    EXPECT_LT(near.action, kJob);
    EXPECT_EQ(near.rule, policy.rule);
    EXPECT_EQ(now_.here.position, 7);
  }
}

TEST_F(Decisions, UseOnlyTheTiersOnOffer) {
  costs_ = costs_.in_job_directory();
  EXPECT_EQ(decide(learned_policy(), {{5000, 5000, 5000}}).action, kJob);
}

TEST_F(Decisions, AJobThatLosesOnlyNodesLeavesTheLocalTierOut) {
  for (int failure = 0; failure < 50; ++failure) {
    watch_.run(20000);
    watch_.fail(kPartner);
  }
  EXPECT_EQ(decide({}, {{1000, 1000, 1000}}).action, kPartner);
}

TEST_F(Decisions, ACheckpointIsLeftToADeadlineThatIsNear) {
  costs_ = flat_costs(10);
  watch_.run(12000);
  EXPECT_EQ(decide({}, {{900, 900, 900}}).action, kJob);
  EXPECT_EQ(decide({}, {{900, 900, 900}, {}, 100}).action, kGoOn);
  EXPECT_EQ(decide({Rule::kYoungDaly}, {{9000, 9000, 9000}, {}, 5}).action, kGoOn);
}

TEST_F(Decisions, YoungDalyWaitsOutItsIntervalAndCutsAnywhere) {
  costs_ = flat_costs(6);
  EXPECT_DOUBLE_EQ(decide({Rule::kYoungDaly}, {}).wait_seconds, std::sqrt(2 * 6 * 20000) - 6);
  costs_ = reference_shape().costs();
  EXPECT_EQ(decide({Rule::kYoungDaly}, {{5000, 5000, 5000}}).action, kJob);
  EXPECT_FALSE(now_.here.position);
}

TEST_F(Decisions, OutsideItsTrainingRangeTheNetworkGivesWay) {
  Network reckless = shipped_policy();
  reckless.last.biases[kJob] = -1e6;
  EXPECT_EQ(decide(learned_policy(reckless), {}).action, kJob);
  watch_ = FailureWatch(1e15);
  const Decision decision = decide(learned_policy(reckless), {});
  EXPECT_EQ(std::pair(decision.action, decision.rule), std::pair(kGoOn, Rule::kAnalytic));
  EXPECT_THAT(reason_for(decision, now_), HasSubstr("not trained on this value of `failures in"));
}

TEST_F(Decisions, ABoundThatCannotBeKeptStillLetsTheJobWork) {
  const Policy policy{.max_loss_seconds = 1};
  EXPECT_FALSE(policy.can_bound_loss(flat_costs(10)));
  costs_ = flat_costs(10);
  EXPECT_EQ(decide(policy, {}).wait_seconds, 10);
  EXPECT_EQ(decide(policy, {{10, 10, 10}}).cause, Cause::kMaxLoss);
}

TEST_F(Decisions, ALoggedOneGivesBackAllThatTheNetworkSaw) {
  const Decision decision = decide({}, {{800, 900, 9000}, {5, 6, 7}, 3000, 0.3});
  const std::string line = format_decision({12.5, 3, 9, decision, now_});
  const LoggedDecision read = parse_decision(line).value();
  EXPECT_EQ(std::tuple(read.epoch, read.cut, read.decision.action), std::tuple(3, 9, kJob));
  EXPECT_EQ(view_of(read.situation, Outlook(read.situation)).features,
            view_of(now_, Outlook(now_)).features);
  EXPECT_THAT(line, HasSubstr("2.5 h of work is at risk"));
  EXPECT_FALSE(parse_decision(line.substr(0, line.size() / 2)));
}

TEST(JobCosts, ALongStepOffersTheCheapestCutOfEachStretch) {
  JobShape shape = reference_shape();
  shape.step_seconds = 110;
  const JobCosts costs = shape.costs();
  const auto offered = [&](double phase, double length) {
    const Candidate cut = costs.cheapest(phase, 0, length);
    return std::pair(cut.position.value(), std::lround(cut.wait_seconds));
  };
  EXPECT_EQ(offered(5, 30), std::pair(3UL, 25L));
  EXPECT_EQ(offered(105, 20), std::pair(0UL, 5L));
  EXPECT_EQ(offered(75, 500), std::pair(7UL, 105L));
  EXPECT_GT(costs.usual(10)[kJob].stall_seconds, costs.usual(80)[kJob].stall_seconds);
}

TEST(FailureWatch, LeavesAWrongPriorAndSeesClusters) {
  FailureWatch steady(1e6);
  FailureWatch clustered(1e6);
  Dice dice(3);
  for (int failure = 0; failure < 300; ++failure) {
    steady.run(1000 * dice.exponential());
    clustered.run(500 * std::pow(dice.exponential(), 2));
    for (FailureWatch* watch : {&steady, &clustered}) watch->fail(kLocal);
  }
  const double just_after = clustered.hazard().rate;
  for (FailureWatch* watch : {&steady, &clustered}) watch->run(1000);
  EXPECT_NEAR(steady.hazard().rate * 1000, 1, 0.4);
  EXPECT_GT(just_after, 3 * clustered.hazard().rate);
  EXPECT_GT(steady.hazard().shares[kLocal], 0.99);
}

}  // namespace
}  // namespace reprise::policy
