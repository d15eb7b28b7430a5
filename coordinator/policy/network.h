// The learned policy: a small frozen network that says what the analytic rule's regrets miss.
#pragma once

#include <optional>

#include "coordinator/policy/features.h"

namespace reprise::policy {

struct Network {
  static constexpr size_t kWidth = 32;

  // Weights are by input, and then by output.
  template <size_t Inputs, size_t Outputs>
  struct Layer {
    std::array<float, Inputs * Outputs> weights{};
    std::array<float, Outputs> biases{};
  };

  // The wasted time to come after each action. What all actions share is learned once, as the
  // output for going on; the others are differences from that. `trust` scales the corrections.
  [[nodiscard]] ByAction<float> values(const View& view, float trust = 1) const;
  // The first feature that is outside the range seen in training.
  [[nodiscard]] std::optional<size_t> unfamiliar(const Features& features) const;

  Layer<kFeatureCount, kWidth> first;
  Layer<kWidth, kWidth> second;
  Layer<kWidth, kActions> last;
  Features least{};
  Features most{};
};

}  // namespace reprise::policy
