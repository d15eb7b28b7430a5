// Chooses operations for a check. The choice goes by an operation's number, so a replay checks the
// same ones, and no loop falls between samples.
#pragma once

#include <cmath>

#include "common/protocol/counted_call.h"

namespace reprise::interceptor {

// True for the share `rate` of a rank's numbers.
[[nodiscard]] inline bool is_in_sample(uint32_t rank, uint64_t number, double rate) {
  return std::ldexp(static_cast<double>(derive_key(rank, number) >> 11), -53) < rate;
}

}  // namespace reprise::interceptor
