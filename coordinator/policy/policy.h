// Decides at a candidate cut: go on, or checkpoint here to a tier. No I/O, and no clock. The
// coordinator and the simulator both run this.
#pragma once

#include <memory>
#include <string>

#include "coordinator/policy/network.h"

namespace reprise::policy {

enum class Rule : uint8_t { kLearned, kAnalytic, kYoungDaly, kFixed };
inline constexpr std::array kRuleNames{"learned", "analytic", "young-daly", "fixed"};

// What settled a decision.
enum class Cause : uint8_t { kRule, kUnfamiliar, kMaxLoss, kMeasure };
inline constexpr std::array kCauseNames{"rule", "unfamiliar", "max-loss", "measure"};

struct Decision {
  size_t action = kGoOn;
  double wait_seconds = 0;  // Until the next decision, if the job goes on.
  Rule rule{};              // The one that was asked.
  Cause cause{};
  size_t feature = 0;  // That was unfamiliar.
};

struct Policy {
  Rule rule = Rule::kAnalytic;
  std::shared_ptr<const Network> network;  // For kLearned.
  double period_seconds = kNever;          // For kFixed.
  double max_loss_seconds = kNever;

  // The choices that this policy has. Situations are to be made from these.
  [[nodiscard]] JobCosts choices(const JobCosts& costs) const;
  [[nodiscard]] bool can_bound_loss(const JobCosts& choices) const;
  [[nodiscard]] Decision decide(const JobCosts& choices, const Situation& now) const;
};

// How long before a deadline a job begins its last checkpoint.
[[nodiscard]] double stop_lead_seconds(const CutCost& anchor);

// For people.
[[nodiscard]] std::string reason_for(const Decision& decision, const Situation& now);
// "1.5 min".
[[nodiscard]] std::string time_text(double seconds);

}  // namespace reprise::policy
