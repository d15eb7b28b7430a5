// The simulator against closed forms and cases worked by hand, and the policies in it.
#include <gmock/gmock.h>

#include "coordinator/policy/simulation/evaluation.h"
#include "tests/policy/support.h"

namespace reprise::policy {
namespace {

using testing::ElementsAre;

Policy every(double seconds) { return {.rule = Rule::kFixed, .period_seconds = seconds}; }

// Daly (2006): work of `period` takes M e^(R/M) (e^((period + C)/M) - 1) of wall time.
double daly_waste(double period, double cost, double restart, double mean_gap) {
  return 1 - period /
                 (mean_gap * std::exp(restart / mean_gap) * std::expm1((period + cost) / mean_gap));
}

TEST(Simulator, AgreesWithDalysClosedForm) {
  for (const auto& [period, cost, restart, gap] :
       {std::array<double, 4>{1800, 60, 120, 50000}, {300, 60, 120, 900}, {100, 100, 400, 500}}) {
    const double expected = daly_waste(period, cost, restart, gap);
    const SimulatedJob job{flat_costs(cost, restart / 2), restart / 2};
    EXPECT_NEAR(waste_of(every(period), job, independent_failures(40000, gap)), expected,
                0.01 * expected);
  }
}

TEST(Simulator, AFailureSpoilsACheckpointOrARestore) {
  // Commits at 110; the next would be at 220. The job is back at 249, or would be at 274.
  const std::vector<Failure> failures{{219}, {244}, {274 + 110 + 30}};
  EXPECT_THAT(simulate(every(100), {flat_costs(10, 20), 10}, failures).wasted_seconds,
              ElementsAre(119, 144, 414 - 200));
}

TEST(Simulator, AFailureUndoesWhatOnlyTheTiersItTakesHeld) {
  SimulatedJob job{reference_shape().costs(), 0, FailureWatch(3600)};
  const auto lost = [&](Level reach) {
    std::vector<Failure> failures = independent_failures(100, 3600, 0.2);
    failures.back().reach = reach;
    return simulate({}, job, failures).wasted_seconds.back();
  };
  EXPECT_LE(lost(kLocal), lost(kPartner));
  EXPECT_LT(lost(kPartner), lost(kJob));
  job.costs = job.costs.in_job_directory();
  EXPECT_EQ(lost(kLocal), lost(kJob));
}

TEST(Policies, AnalyticKeepsToDalysBestWhereOnlyTimingMatters) {
  const auto failures = independent_failures(8000, 3000);
  double best = 1;
  for (int period = 100; period < 2000; period += 10)
    best = std::min(best, daly_waste(period, 60, 120, 3000));
  EXPECT_NEAR(waste_of({}, {flat_costs(60), 120}, failures), best, 0.03 * best);
}

TEST(Policies, PositionAndTierEachGainAndNothingBeatsTheBound) {
  Trial trial{{reference_shape().costs(), kReferenceRestartSeconds}, {0}, kReferenceNodeShare};
  trial.most_decisions = 1e6;
  for (const Failure& failure : independent_failures(2000, 8000))
    trial.failure_seconds.push_back(failure.seconds);
  const Evaluation result = evaluate(trial, shipped_policy());
  EXPECT_NEAR(result.fixed.share / result.young_daly.share, 1, 0.04);
  EXPECT_LT(result.without_tier.share, 0.9 * result.without_either.share);
  EXPECT_LT(result.analytic.share, 0.8 * result.without_tier.share);
  EXPECT_LT(result.learned.share, 0.7 * result.young_daly.share);
  EXPECT_NEAR(result.learned.share / result.analytic.share, 1, 0.03);
  EXPECT_LT(result.clairvoyant.high, result.learned.low);
  EXPECT_LT(result.learned.low, result.learned.share);
  EXPECT_LT(result.learned.high, 1.1 * result.learned.share);
}

TEST(Policies, FollowARateThatRisesTenfoldWhichTheMeanDoesNot) {
  std::vector<Failure> failures = independent_failures(1000, 30000);
  const double shift_seconds = failures.back().seconds;
  for (const Failure& later : independent_failures(300, 3000))
    failures.push_back({shift_seconds + later.seconds});
  const auto after = [&](const Policy& policy) {
    const std::vector<double> wasted = simulate(policy, {flat_costs(10)}, failures).wasted_seconds;
    return wasted.back() - wasted[999];
  };
  EXPECT_LT(after({}), 0.75 * after({Rule::kYoungDaly}));
  EXPECT_LT(after(learned_policy()), 0.75 * after({Rule::kYoungDaly}));
}

TEST(Policies, FollowCostsThatFallTenfold) {
  SimulatedJob job{flat_costs(100)};
  job.shift = {0, flat_costs(10)};
  const auto failures = independent_failures(2000, 10000);
  EXPECT_NEAR(waste_of(learned_policy(), job, failures) / waste_of({}, {flat_costs(10)}, failures),
              1, 0.04);
}

TEST(Policies, DoNotRepeatTheCheapCutOfAVeryLongStep) {
  JobShape shape = reference_shape();
  shape.step_seconds = 600;
  shape.positions.assign(20, {0.3, 1});
  shape.positions.resize(32, {0.05, 1});
  const SimulatedJob job{shape.costs(), 0, FailureWatch(3600)};
  const auto failures = independent_failures(1000, 3600, 0.2);
  EXPECT_LT(waste_of({}, job, failures), waste_of({}, {job.costs.cut_anywhere()}, failures));
}

TEST(Policies, NeverLoseMoreThanTheBound) {
  std::vector<Failure> failures = independent_failures(500, 20000);
  for (Failure& failure : failures) failure.reach = kJob;
  JobShape shape = reference_shape();
  shape.waited_share = 0.5;
  for (Policy policy : {learned_policy(), Policy{}, Policy{Rule::kYoungDaly}, every(kNever)}) {
    EXPECT_GT(simulate(policy, {shape.costs()}, failures).most_lost_seconds, 300);
    policy.max_loss_seconds = 300;
    EXPECT_THAT(simulate(policy, {shape.costs()}, failures).most_lost_seconds,
                testing::AllOf(testing::Gt(200), testing::Le(300)));
  }
}

TEST(Evaluation, SamplesALongTrace) {
  Trial trial{{flat_costs(60), 120}, {0}};
  trial.most_decisions = 1e5;
  for (const Failure& failure : independent_failures(200000, 3000))
    trial.failure_seconds.push_back(failure.seconds);
  const Evaluation result = evaluate(trial, shipped_policy());
  EXPECT_LT(result.failures, 20000);
  const double exact = daly_waste(result.fixed_period_seconds, 60, 120, 3000);
  EXPECT_NEAR(result.fixed.share, exact, 0.03 * exact);
}

TEST(Evaluation, AStormOfFailuresIsOneOutage) {
  Trial calm{{flat_costs(60), 120, FailureWatch(50000)}, {0}};
  calm.most_decisions = 1e5;
  Trial stormy = calm;
  for (int flap = 1; flap <= 100000; ++flap) stormy.failure_seconds.push_back(flap * 0.01);
  for (const Failure& failure : independent_failures(200, 50000)) {
    for (Trial* trial : {&calm, &stormy}) trial->failure_seconds.push_back(1000 + failure.seconds);
  }
  const Evaluation expected = evaluate(calm, shipped_policy());
  const Evaluation result = evaluate(stormy, shipped_policy());
  EXPECT_NEAR(result.analytic.share / expected.analytic.share, 1, 0.15);
  EXPECT_NEAR(result.fixed.share / expected.fixed.share, 1, 0.15);
  EXPECT_LT(result.analytic.high, 1.3 * result.analytic.share);
}

}  // namespace
}  // namespace reprise::policy
