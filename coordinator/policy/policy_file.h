// A trained network as a file, and the one that is built in. docs/policies.md gives the format.
#pragma once

#include <string>

#include "common/base/result.h"
#include "coordinator/policy/network.h"

namespace reprise::policy {

inline constexpr uint64_t kPolicyFormat = 1;

// `origin` says how it was made.
[[nodiscard]] std::string format_policy(const Network& network, const std::string& origin);
// Both refuse anything damaged, or made for other features.
Result<Network> parse_policy(std::string_view text);
Result<Network> read_policy(const std::string& path);

[[nodiscard]] Network shipped_policy();

}  // namespace reprise::policy
