// What a trace says. Times are nanoseconds, summed over ranks unless they are a rank's own.
//
// Whatever overlaps a time when the job was disturbed, as by a checkpoint, is counted but not
// timed.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "analysis/profile/trace.h"

namespace reprise::profile {

struct Total {
  uint64_t count = 0;
  uint64_t timed = 0;
  int64_t time = 0;
  int64_t own_time = 0;      // Less that of the spans nested in it.
  int64_t device_time = 0;   // Of the work that it, or they, issued.
  int64_t matched_time = 0;  // Of the collectives that more than one rank recorded.
  int64_t wait_time = 0;     // In those, for the last rank to arrive.
  double bytes = 0;          // Of those that were timed.
};

struct KernelTotal {
  std::array<uint64_t, 3> verdicts{};  // Together, its launches.
  Total runs;

  // Of the runs for which that count is known.
  struct Rate {
    uint64_t runs = 0;
    int64_t time = 0;
    double amount = 0;
  };
  Rate bytes;
  Rate operations;
};

// Times when a device had nothing to run, between the same two pieces of work.
struct Gap {
  uint64_t after = 0;
  uint64_t before = 0;
  std::optional<uint64_t> host;  // What the host was in, in the middle of the longest.
  uint64_t count = 0;
  int64_t time = 0;
  int64_t longest = 0;
};

struct RankTotal {
  int64_t recorded = 0;
  std::array<int64_t, 4> levels{};  // Covered by steps, ranges, library calls and kernels.
  int64_t idle = 0;
  int64_t communication = 0;
  int64_t overlapped = 0;  // Of that, with a kernel.
  int64_t waited = 0;      // For other ranks, in collectives.
  int64_t delayed = 0;     // How long all the others waited for it alone.
  std::optional<double> median_step;
};

// Each map is by name.
struct Profile {
  std::map<uint64_t, KernelTotal> kernels;
  std::map<uint64_t, Total> ranges;
  std::map<uint64_t, Total> calls;
  std::map<uint64_t, Total> collectives;  // NCCL's work on the device, and MPI's calls.
  std::map<uint64_t, Total> copies;       // On the device.
  std::vector<Gap> gaps;                  // The costliest first.
  std::vector<RankTotal> ranks;
  std::optional<uint32_t> straggler;
};

[[nodiscard]] Profile analyse(const Trace& trace, const Intervals& disturbed);

// Its parts. The first two add one rank.
void add_totals(const RankTrace& rank, const Intervals& disturbed, Profile& profile);
void add_device_time(const RankTrace& rank, const Intervals& disturbed, RankTotal& total,
                     std::map<std::pair<uint64_t, uint64_t>, Gap>& gaps);
void find_straggler(const Trace& trace, const Intervals& disturbed, Profile& profile);

struct Ceilings {
  double bytes_per_second = 0;
  double operations_per_second = 0;
};

struct RooflinePlace {
  double operations_per_byte = 0;
  bool bound_by_memory = false;
  double share = 0;  // Of the most that its ceiling allows.
};

// Empty unless its bytes, operations and time are all known, and credible.
[[nodiscard]] std::optional<RooflinePlace> place_of(const KernelTotal& kernel,
                                                    const Ceilings& ceilings);

}  // namespace reprise::profile
