// The clocks that count from a machine's boot. After a reboot, or on another host, they may be
// behind those that a restored application has already read. Its time namespace is then set ahead.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace reprise {

inline constexpr const char* kClockRemedy =
    "resume on a kernel with CONFIG_TIME_NS, in a container with --privileged";

// Whole seconds by which CLOCK_MONOTONIC and CLOCK_BOOTTIME are ahead of the caller's own.
using ClockLeads = std::array<int64_t, 2>;

// Notes in `image_dir` what an application with these leads sees now.
Status record_clocks(const std::string& image_dir, const ClockLeads& leads);
// The least leads with which that application's clocks do not go back.
Result<ClockLeads> leads_for(const std::string& image_dir);
// For the caller's children from now on. Does nothing if both are 0.
Status put_clocks_ahead(const ClockLeads& leads);

}  // namespace reprise
