// One entry of the replay buffer: a decision, and what came of the actions that were tried.
//
// The reward is wasted time, with two changes that leave the best action as it is and make it far
// easier to see. Failures count by their expectation, since a single one costs as much as hundreds
// of decisions differ by. And the analytic rule's forecast is taken off, so that the network need
// only learn where that is wrong.
#pragma once

#include "coordinator/policy/features.h"
#include "coordinator/policy/simulation/simulator.h"

namespace reprise::policy {

struct Experience {
  // In the unit of `view`.
  struct Outcome {
    float waste = 0;
    float discount = 0;  // Of the values of `next`.
    View next;
  };

  explicit Experience(const Situation& now) : view(view_of(now, Outlook(now))) {}

  // `rates` are those of failures of each reach, as known in hindsight.
  void add(const Situation& now, size_t action, const Passage& passage, const Situation& next,
           const ByLevel<double>& rates);

  View view;
  ByAction<std::optional<Outcome>> outcomes;
};

}  // namespace reprise::policy
