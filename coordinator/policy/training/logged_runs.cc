#include "coordinator/policy/training/logged_runs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "coordinator/policy/measured_costs.h"

namespace reprise::policy {
namespace {

// Beyond it, in the cost of a checkpoint, something else has held the job or the log is wrong.
constexpr float kMostWaste = 100;

bool is_usable(const LoggedDecision& logged) {
  const Situation& now = logged.situation;
  return logged.decision.cause != Cause::kMeasure && now.offered[kJob] && now.hazard.rate > 0 &&
         std::ranges::all_of(now.hazard.shares, [](double share) { return share > 0; }) &&
         std::ranges::all_of(view_of(now, Outlook(now)).features,
                             [](float value) { return std::abs(value) < kMostWaste; });
}

std::optional<Passage> passage_between(const LoggedDecision& from, const LoggedDecision& to,
                                       const std::map<uint64_t, const JobEvent*>& committed) {
  const size_t action = from.decision.action;
  const ByLevel<double>& then = from.situation.standing.at_risk_seconds;
  const ByLevel<double>& now = to.situation.standing.at_risk_seconds;
  if (action == kGoOn) {
    // A timer goes on for longer than the network could choose to.
    const double worked = now[kLocal] - then[kLocal];
    if (worked <= 0 || worked > 2 * from.situation.window_seconds) return std::nullopt;
    return Passage{.rest_seconds = worked};
  }
  const auto found = committed.find(from.cut);
  if (found == committed.end() || level_of(found->second->tier) != action ||
      from.cut % kCutsPerAnchor == 0)
    return std::nullopt;
  const double stall = stall_of(*found->second);
  return Passage{std::max(0.0, to.unix_seconds - from.unix_seconds - stall - now[action]), stall,
                 now[action]};
}

}  // namespace

std::vector<Experience> experiences_from(std::span<const LoggedDecision> decisions,
                                         std::span<const JobEvent> events) {
  std::map<uint64_t, const JobEvent*> committed;
  for (const JobEvent& event : events) {
    if (event.kind == EventKind::kCommitted) committed[event.checkpoint] = &event;
  }
  std::vector<Experience> experiences;
  const auto last = std::find_if(decisions.rbegin(), decisions.rend(), is_usable);
  if (last == decisions.rend()) return experiences;
  const Hazard& hindsight = last->situation.hazard;
  ByLevel<double> rates = hindsight.shares;
  for (double& rate : rates) rate *= hindsight.mean_rate;

  for (size_t at = 1; at < decisions.size(); ++at) {
    const LoggedDecision& from = decisions[at - 1];
    const LoggedDecision& to = decisions[at];
    if (from.epoch != to.epoch || !is_usable(from) || !is_usable(to)) continue;
    const size_t action = from.decision.action;
    Experience experience(from.situation);
    const std::optional<Passage> passage = passage_between(from, to, committed);
    if (!passage || std::isinf(experience.view.regrets[action])) continue;
    experience.add(from.situation, action, *passage, to.situation, rates);
    if (std::abs(experience.outcomes[action]->waste) < kMostWaste)
      experiences.push_back(experience);
  }
  return experiences;
}

}  // namespace reprise::policy
