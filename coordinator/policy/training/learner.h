// Fits a network to the Q-learning targets of a replay buffer, by Adam. One thread, so that a seed
// gives one result.
#pragma once

#include <memory>

#include "coordinator/policy/network.h"
#include "coordinator/policy/simulation/dice.h"
#include "coordinator/policy/training/experience.h"

namespace reprise::policy {

class Learner {
 public:
  // The network begins as the analytic rule: it corrects nothing.
  explicit Learner(Dice& dice);
  ~Learner();

  // Takes the targets from the network as it stands, and then passes over them once in a random
  // order. Gives the root mean square of the errors in the differences between actions.
  double sweep(std::span<const Experience> buffer, float learning_rate, Dice& dice);
  [[nodiscard]] const Network& network() const { return network_; }

 private:
  struct Moments;

  Network network_;
  std::unique_ptr<Moments> moments_;
};

}  // namespace reprise::policy
