// Off-policy deep Q-learning. Each round renews part of a replay buffer from simulated lessons,
// which the network plays with some slips, and then fits the network to the buffer. No I/O.
#pragma once

#include <functional>

#include "coordinator/policy/network.h"
#include "coordinator/policy/training/experience.h"

namespace reprise::policy {

struct Training {
  uint64_t seed = 1;
  uint32_t rounds = 100;
  std::vector<Experience> logged;  // By real jobs. They stay in the buffer throughout.
};

struct Round {
  uint32_t number;  // From 1.
  size_t experiences;
  double error;  // In the cost of a checkpoint.
};

// The same arguments give the same network, on one kind of processor and C library.
[[nodiscard]] Network train(Training training, const std::function<void(const Round&)>& progress);

}  // namespace reprise::policy
