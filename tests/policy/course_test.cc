// What the coordinator makes of a job's events, and when it asks the policy.
#include <gmock/gmock.h>

#include "coordinator/policy/measured_costs.h"
#include "coordinator/service/placer.h"

namespace reprise::policy {
namespace {

using namespace std::chrono_literals;
using coordinator::Placer;
using testing::ElementsAre;

JobEvent launched(double seconds, uint64_t checkpoint) {
  return {.kind = EventKind::kStarted,
          .unix_seconds = seconds,
          .checkpoint = checkpoint,
          .phases = {{"joining", seconds}}};
}

// It is held for 2 s, and then works for 3 s more until the commit.
JobEvent committed(double seconds, uint64_t id, msg::Tier tier) {
  return {.kind = EventKind::kCommitted,
          .unix_seconds = seconds,
          .checkpoint = id,
          .saved = {.device_allocated = 1000, .device_stored = 1000},
          .stall_seconds = 1,
          .tier = tier,
          .costs = {.wait_seconds = 1, .save_seconds = 4}};
}

class Courses : public testing::Test {
 protected:
  Courses() {
    course_.note_all(std::vector{launched(1000, 0), committed(1105, 1, msg::Tier::kJob),
                                 committed(1207, 2, msg::Tier::kPartner),
                                 committed(1309, 3, msg::Tier::kLocal)});
  }
  void come_back(const JobEvent& start) {
    course_.note_all(std::vector<JobEvent>{
        start, {.kind = EventKind::kRecovery, .unix_seconds = start.unix_seconds + 50}});
  }
  // The reach whose share has grown, if a failure was counted.
  std::optional<Level> reach() const {
    const Hazard now = course_.hazard(0);
    if (now.failures == 0) return std::nullopt;
    const ByLevel<double> prior = FailureWatch(1).hazard().shares;
    return *std::ranges::find_if(kLevels, [&](Level it) { return now.shares[it] > prior[it]; });
  }

  Course course_{3600};
};

TEST_F(Courses, EachTierHasItsOwnWorkAtRisk) {
  EXPECT_THAT(course_.at_risk_seconds(7), ElementsAre(10, 110, 210));
}

TEST_F(Courses, ARollbackIsAFailureThatKeepsEveryTier) {
  come_back({.kind = EventKind::kStarted, .unix_seconds = 1400, .checkpoint = 3});
  EXPECT_EQ(reach(), kLocal);
  EXPECT_THAT(course_.at_risk_seconds(0), ElementsAre(0, 100, 200));
  EXPECT_DOUBLE_EQ(course_.hazard(0).mean_rate, 2.0 / (3600 + 400));
}

TEST_F(Courses, AStopIsNoFailureAndTheQueueIsNoRunningTime) {
  course_.note({.kind = EventKind::kFinished, .outcome = Outcome::kStopped}, 1);
  come_back(launched(90000, 3));
  EXPECT_EQ(reach(), std::nullopt);
  EXPECT_EQ(course_.hazard(0).since_seconds, 310);
}

TEST_F(Courses, ALaunchThatLeftNoWordWasLostWithItsNode) {
  come_back(launched(90000, 3));
  EXPECT_EQ(reach(), kPartner);
}

TEST_F(Courses, APartnersCopyThatWasPassedOverShowsAFurtherReach) {
  come_back(launched(90000, 1));
  EXPECT_EQ(reach(), kJob);
  EXPECT_THAT(course_.at_risk_seconds(0), ElementsAre(0, 0, 0));
}

TEST(MeasuredCosts, ATierIsHopedToBeFastUntilItIsMeasuredAndAgainWhenThatIsOld) {
  profile::CostModel model(1, false);
  const auto stall = [&](Level level) {
    return measured_costs(model, {{true, true, true}})->anywhere()[level].stall_seconds;
  };
  EXPECT_FALSE(measured_costs(model, {{true, true, true}}));
  model.note(committed(0, 1, msg::Tier::kJob));
  EXPECT_EQ(std::pair(stall(kLocal), stall(kJob)), std::pair(1.1, 2.0));
  JobEvent slow = committed(0, 2, msg::Tier::kLocal);
  slow.costs.wait_seconds = 5;
  model.note(slow);
  for (uint64_t id = 3; id <= 102; ++id) {
    EXPECT_EQ(std::pair(stall(kLocal), stall(kJob)), std::pair(6.0, 2.0));
    model.note(committed(0, id, msg::Tier::kJob));
  }
  EXPECT_EQ(stall(kLocal), 1.1);
}

class Placers : public testing::Test {
 protected:
  void start() {
    placer_ = Placer::make(plan_, {}, now_).take();
    note(launched(0, 0));
  }
  void note(JobEvent event) {
    model_.note(event);
    placer_->complete(event, now_);
    last_text_ = event.text;
    placer_->schedule(true, model_, now_);
  }
  // Gives the seconds until the placer asks for it.
  double await_cut(uint64_t cut) {
    const Deadline began = now_;
    do {
      now_ = placer_->decision_time();
    } while (placer_->decide(model_, ranks_, {cut, only_job_tier_}, now_).decision.action == kGoOn);
    placer_->schedule(false, model_, now_);
    return std::chrono::duration<double>(now_ - began).count();
  }

  msg::Plan plan_{.ranks = 1, .agents = {.criu = "criu"}};
  profile::CostModel model_{1, false};
  std::vector<msg::Progress> ranks_{1};
  Deadline now_{};
  std::optional<Placer> placer_;
  std::string last_text_;
  bool only_job_tier_ = false;
};

TEST_F(Placers, MeasuresEarlyAndThenFollowsThePolicyToItsTier) {
  plan_.any_tier = true;
  plan_.tier = msg::Tier::kPartner;
  start();
  EXPECT_NEAR(await_cut(1), 30, 0.01);
  note(committed(0, 1, msg::Tier::kJob));
  EXPECT_THAT(last_text_, testing::HasSubstr("shows what a checkpoint costs"));
  // Young/Daly would say 160 s. A job that has met no failure has only a guess at their rate.
  EXPECT_NEAR(await_cut(2), 140, 60);
  EXPECT_NE(placer_->advise({2, 1, 1}, model_, now_).tier, msg::Tier::kJob);
  note(committed(0, 2, msg::Tier::kLocal));
  EXPECT_THAT(last_text_, testing::StartsWith("learned: "));
  only_job_tier_ = true;
  await_cut(3);
  EXPECT_EQ(placer_->advise({3, 1, 1}, model_, now_).tier, msg::Tier::kJob);
}

TEST_F(Placers, ACheckpointThatFailedIsNotTriedAgainAtOnce) {
  start();
  await_cut(1);
  note({.kind = EventKind::kAbandoned, .checkpoint = 1});
  EXPECT_NEAR(await_cut(2), 30, 0.01);
  note({.kind = EventKind::kAbandoned, .checkpoint = 2});
  EXPECT_NEAR(await_cut(3), 60, 0.01);
}

TEST_F(Placers, BeforeADeadlineCostsAreMeasuredEarlyAndHalfWay) {
  plan_.every_nanoseconds = 1e15;
  plan_.placement.deadline_nanoseconds = 1e12;
  start();
  EXPECT_NEAR(await_cut(1), 30, 0.01);
  note(committed(0, 1, msg::Tier::kJob));
  EXPECT_NEAR(await_cut(2), 470, 0.01);
  note(committed(0, 2, msg::Tier::kJob));
  EXPECT_EQ(placer_->decide(model_, ranks_, {3}, now_).decision.action, kGoOn);
}

TEST_F(Placers, UnderAPeriodOnlyTheGuardRailsAct) {
  plan_.every_nanoseconds = 1e12;
  start();
  EXPECT_EQ(placer_->decision_time(), Deadline::max());
  plan_.placement = {.max_loss_nanoseconds = 20'000'000'000,
                     .deadline_nanoseconds = 900'000'000'000};
  start();
  EXPECT_EQ(placer_->stop_time(), Deadline(840s));
  EXPECT_NEAR(await_cut(1), 10, 0.01);
  note(committed(0, 1, msg::Tier::kJob));
  EXPECT_NEAR(await_cut(2), 12, 0.2);
  EXPECT_EQ(placer_->stop_time(), Deadline(890500ms));
}

}  // namespace
}  // namespace reprise::policy
