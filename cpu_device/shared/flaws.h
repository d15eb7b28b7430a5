// For tests only: ways in which real drivers are reported to fail. REPRISE_CPU_FLAWS names some,
// with commas between them. They also appear in the device's name, which makes it another device.
#pragma once

#include <string>

namespace reprise::cpu {

enum class Flaw {
  kNoCheckpoints,     // no_checkpoints: the driver is older than 570.
  kHangingRestore,    // hanging_restore: a restore wedges the process.
  kCrashingRestore,   // crashing_restore.
  kLostReservations,  // lost_reservations: reserved addresses do not survive a checkpoint.
  kPrivateImports,    // private_imports: memory imported after a restore is silently a copy.
  kUndumpable,       // undumpable: a checkpointed process keeps a descriptor that CRIU cannot save.
  kUndumpableChild,  // undumpable_child: a forked child keeps one.
  kFaultSpreads,     // fault_spreads: an importer's fault ruins the memory for its owner.
  kNcclOnce,         // nccl_once: a process can make only one communicator.
  kPinnedObstacle,   // pinned_obstacle: pinned host memory fails a checkpoint.
  kPoolObstacle,     // pool_obstacle: so does memory from a pool.
  kExclusive,        // exclusive: one process at a time may have a context on a device.
  kFixedVisibility,  // fixed_visibility: memory is shared only under one CUDA_VISIBLE_DEVICES.
  kInfiniband,       // infiniband: NCCL holds an adapter for ever, unless NCCL_IB_DISABLE is 1.
  kPidSocket,        // pid_socket: the driver holds a socket that is named by the process id.
  kNoMoves,          // no_moves: a restore cannot move the process to other devices.
};

// An unknown name in the variable ends the process.
[[nodiscard]] bool has(Flaw flaw);
// The variable's value.
[[nodiscard]] const std::string& flaws();

}  // namespace reprise::cpu
