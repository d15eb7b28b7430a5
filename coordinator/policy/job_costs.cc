#include "coordinator/policy/job_costs.h"

#include <algorithm>
#include <cmath>

#include "common/base/result.h"

namespace reprise::policy {
namespace {

constexpr size_t kMostSlots = 32;

// Bytes decide it, so the order is the same for every tier.
std::pair<double, double> weight_of(const ByLevel<CutCost>& cost) {
  return {cost[kJob].commit_seconds, cost[kJob].restore_seconds};
}

void add_share(ByLevel<CutCost>& mean, const ByLevel<CutCost>& one, size_t of) {
  for (const Level level : kLevels) {
    mean[level].stall_seconds += one[level].stall_seconds / of;
    mean[level].commit_seconds += one[level].commit_seconds / of;
    mean[level].restore_seconds += one[level].restore_seconds / of;
  }
}

}  // namespace

JobCosts::JobCosts(std::span<const ByLevel<CutCost>> positions, double step_seconds,
                   ByLevel<bool> offered, CutCost anchor)
    : step_seconds_(step_seconds), offered_(offered), anchor_(anchor) {
  REPRISE_CHECK(!positions.empty() && offered[kJob]);
  const size_t length = positions.size();
  for (const ByLevel<CutCost>& cost : positions) {
    add_share(anywhere_, cost, length);
    for (const Level level : kLevels) {
      if (offered[level])
        least_restore_seconds_ = std::min(least_restore_seconds_, cost[level].restore_seconds);
    }
  }
  const size_t count = std::min(length, kMostSlots);
  for (size_t slot = 0; slot < count; ++slot) {
    const auto least =
        std::ranges::min_element(positions.begin() + slot * length / count,
                                 positions.begin() + (slot + 1) * length / count, {}, weight_of);
    const uint64_t position = least - positions.begin();
    slots_.push_back({step_seconds * position / length, position, *least});
  }
  cheapest_ = cheapest_of(0, count);
  usual_.resize(count);
  for (size_t choice = 0; choice < count; ++choice) {
    for (size_t first = 0; first < count; ++first)
      add_share(usual_[choice], slots_[cheapest_of(first, choice + 1)].cost, count);
  }
}

JobCosts JobCosts::cut_anywhere() const { return {{&anywhere_, 1}, 0, offered_, anchor_}; }

JobCosts JobCosts::in_job_directory() const {
  JobCosts costs = *this;
  costs.offered_ = {false, false, true};
  return costs;
}

// The slots may run on into the next step.
size_t JobCosts::cheapest_of(size_t first, size_t count) const {
  size_t best = first % slots_.size();
  for (size_t at = first + 1; at < first + count; ++at) {
    const size_t slot = at % slots_.size();
    if (weight_of(slots_[slot].cost) < weight_of(slots_[best].cost)) best = slot;
  }
  return best;
}

Candidate JobCosts::cheapest(double phase_seconds, double from_seconds,
                             double length_seconds) const {
  if (step_seconds_ == 0) return {from_seconds, anywhere_};
  const double steps = (phase_seconds + from_seconds) / step_seconds_;
  const double begin = (steps - std::floor(steps)) * step_seconds_;
  size_t best = cheapest_;
  if (length_seconds < step_seconds_) {
    const auto slots_before = [&](double at) -> size_t {
      return std::ranges::lower_bound(slots_, at, {}, &Slot::at_seconds) - slots_.begin();
    };
    const double end = begin + length_seconds;
    const size_t first = slots_before(begin);
    best = cheapest_of(first, slots_before(end) + slots_before(end - step_seconds_) - first);
  }
  const Slot& slot = slots_[best];
  const double wait = slot.at_seconds - begin + (slot.at_seconds < begin ? step_seconds_ : 0);
  return {from_seconds + wait, slot.cost, slot.position};
}

const ByLevel<CutCost>& JobCosts::usual(double length_seconds) const {
  if (length_seconds >= step_seconds_) return usual_.back();
  return usual_[static_cast<size_t>(length_seconds / step_seconds_ * usual_.size())];
}

}  // namespace reprise::policy
