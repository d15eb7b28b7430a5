// Decides which threads of a launch run when. The order depends on nothing but the launch.
//
// Blocks run one after another, in index order. Within a block every thread that is not blocked
// gets a turn, so threads may spin on each other, and on earlier blocks, but not on later ones.
// In a cooperative launch the blocks take turns too. The oracle may choose another order.
#pragma once

#include "cpu_device/exec/code.h"
#include "cpu_device/exec/program.h"

namespace reprise::exec {

Outcome run_grid(const Code& code, const Kernel& kernel, const Launch& launch,
                 const DeviceMemory& memory);

// Lets other lanes and warps run, before lanes poll for what only those can bring about.
bool end_turn(const Op& op, Warp& warp, Mask lanes);

// Blocks lanes until all those in the mask sources[0] wait too, here or at another operation of the
// same kind. They bring a value in sources[1], and a lane number in sources[2].
bool wait_for_lanes(const Op& op, Warp& warp, Mask lanes);

// Blocks lanes at barrier number sources[0] until sources[1] threads have arrived (0: the whole
// block). The result counts the threads whose sources[2] is true. With `immediate` set, a warp only
// announces its arrival.
bool wait_at_barrier(const Op& op, Warp& warp, Mask lanes);

}  // namespace reprise::exec
