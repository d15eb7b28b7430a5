// A situation as the network sees it: ratios alone, so that it carries over between jobs.
#pragma once

#include <string_view>

#include "coordinator/policy/outlook.h"

namespace reprise::policy {

inline constexpr size_t kFeatureCount = 28;
using Features = std::array<float, kFeatureCount>;

// A policy file holds these, so a feature that changes its meaning must change its name.
extern const std::array<std::string_view, kFeatureCount> kFeatureNames;

struct View {
  Features features{};
  ByAction<float> regrets{};  // The analytic rule's, in `unit_seconds`. The network corrects them.
  double unit_seconds = 0;    // What the usual checkpoint costs.
};

[[nodiscard]] View view_of(const Situation& now, const Outlook& outlook);

}  // namespace reprise::policy
