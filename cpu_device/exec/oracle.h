// For tests only: what a launch really does to device memory, under a schedule of one's choice.
//
// It knows nothing of the analysis that it is there to check. Launches that do not come through
// here pay nothing for it. It takes 4 bytes of memory for each byte touched, and 8 more if written.
#pragma once

#include <array>
#include <vector>

#include "cpu_device/exec/program.h"

namespace reprise::exec {

// Equal schedules give equal executions on equal memory.
struct Schedule {
  // Chooses the order of blocks and of warps, and what clocks and %smid read. With 0 they are those
  // of an ordinary launch.
  uint64_t seed = 0;
  // Ends as kCancelled a launch that runs away, or spins on a block that has not run. A step is an
  // access or, roughly, a warp's jump or wait.
  uint64_t max_steps = UINT64_MAX;
  // The launch ends as kCancelled in place of the next access. Each thread's load, store or atomic
  // on one element of device memory counts as one, so a vector may be torn.
  uint64_t stop_after_accesses = UINT64_MAX;
  // So many further blocks were resident at the stop, and each has come to a seeded point.
  uint32_t blocks_in_flight = 0;
  // Also look for races in shared memory. It changes nothing but may_race, and the speed.
  bool watches_shared_memory = false;
  // If there are any, only these few blocks run, in this order: a sample of a grid that is too big.
  std::vector<std::array<uint32_t, 3>> only_blocks;
};

// Ranges are sorted and do not touch.
struct Observation {
  Outcome outcome;
  // A read is first unless the same thread wrote the byte earlier, or a thread of its block did and
  // a barrier of the whole block lies between. An atomic reads and then writes.
  std::vector<DeviceRange> read_first;
  std::vector<DeviceRange> written;
  uint64_t accesses = 0;
  uint64_t steps = 0;
  // Several threads used one byte, and neither did all only read it nor all use atomics. Barriers
  // are not credited. Or, in shared memory if it is watched: several warps did that between two
  // barriers, or a byte was read before its block wrote it.
  bool may_race = false;
  // The access to device memory that ended the launch as kIllegalAddress.
  enum class Stray { kNone, kRead, kWrite } stray = Stray::kNone;
};

[[nodiscard]] Observation observe(const Program& program, const Kernel& kernel, Launch launch,
                                  const DeviceMemory& memory, const Schedule& schedule = {});

}  // namespace reprise::exec
