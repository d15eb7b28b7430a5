// Driver API: process checkpoints, of the calling process only.
//
// A checkpointed process holds no descriptor or shared mapping of ours, and its stream threads are
// asleep, so CRIU can dump it.

#include <unistd.h>

#include <algorithm>

#include "common/base/log.h"
#include "cpu_device/driver/flawed.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

// These calls do not pass the gate, which they themselves close.
CUresult enter(int pid, Lock& lock) {
  if (pid != getpid() || has(Flaw::kNoCheckpoints)) return CUDA_ERROR_NOT_SUPPORTED;
  if (driver().forked) return CUDA_ERROR_NOT_INITIALIZED;
  lock = Lock(driver().mutex);
  return driver().primary_contexts.empty() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult enter_in_state(int pid, CUprocessState state, Lock& lock) {
  RETURN_IF_FAILED(enter(pid, lock));
  return driver().process_state == state ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

bool drain(Lock& lock, std::optional<Deadline> deadline) {
  const auto no_calls = [] { return driver().calls_in_progress == 0; };
  if (!deadline) {
    driver().gate_changed.wait(lock, no_calls);
  } else if (!driver().gate_changed.wait_until(lock, *deadline, no_calls)) {
    return false;
  }
  for (const auto& context : driver().contexts.all()) {
    for (const auto& stream : std::vector(context->streams)) {
      if (!stream->tail().wait(lock, deadline)) return false;
    }
  }
  return true;
}

void open_gate() {
  driver().process_state = CU_PROCESS_STATE_RUNNING;
  driver().gate_closed = false;
  driver().gate_changed.notify_all();
}

// Some more than once.
std::vector<Backing*> all_backings() {
  std::vector<Backing*> backings;
  backings.reserve(driver().memory.ranges().size() + driver().allocations.size());
  for (const auto& entry : driver().memory.ranges()) backings.push_back(entry.second.backing.get());
  for (const auto& entry : driver().allocations) backings.push_back(entry.second.backing.get());
  return backings;
}

const char* checkpoint_obstacle() {
  if (driver().communicators != 0) return "an NCCL communicator";
  if (driver().has_pool && has(Flaw::kPoolObstacle)) return "a memory pool";
  for (const auto& stream : driver().streams.all()) {
    if (stream->captured) return "a stream capture in progress";
  }
  for (const Backing* backing : all_backings()) {
    if (const char* obstacle = backing->checkpoint_obstacle()) return obstacle;
  }
  return nullptr;
}

// A map must name every device, and on another host there must be one.
CUresult move_devices(std::span<const CUcheckpointGpuPair> pairs) {
  if (pairs.empty()) return driver().host == this_host() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
  if (has(Flaw::kNoMoves)) return CUDA_ERROR_NOT_SUPPORTED;
  const auto is = [](const CUuuid& uuid, uint32_t host, int physical) {
    return std::ranges::equal(uuid.bytes, uuid_of(host, physical).bytes);
  };
  std::vector<int> moved;
  for (const int physical : driver().physical_devices) {
    const auto pair = std::ranges::find_if(pairs, [&](const CUcheckpointGpuPair& each) {
      return is(each.oldUuid, driver().host, physical);
    });
    if (pair == pairs.end()) return CUDA_ERROR_INVALID_VALUE;
    int target = 0;
    while (target < kMaxDevices && !is(pair->newUuid, this_host(), target)) ++target;
    if (target == kMaxDevices) return CUDA_ERROR_INVALID_DEVICE;
    moved.push_back(target);
  }
  driver().physical_devices = std::move(moved);
  driver().host = this_host();
  return CUDA_SUCCESS;
}

// As with the real driver, there is no way back from a failure.
CUresult move_memory(bool (Backing::*move)(), CUprocessState next) {
  driver().process_state = CU_PROCESS_STATE_FAILED;
  for (Backing* backing : all_backings()) {
    if (!(backing->*move)()) return CUDA_ERROR_OUT_OF_MEMORY;
  }
  driver().process_state = next;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuCheckpointProcessGetState(int pid, CUprocessState* state) {
  Lock lock;
  RETURN_IF_FAILED(enter(pid, lock));
  return give(state, driver().process_state);
}

CUresult cuCheckpointProcessLock(int pid, CUcheckpointLockArgs* args) {
  Lock lock;
  RETURN_IF_FAILED(enter(pid, lock));
  if (driver().gate_closed) return CUDA_ERROR_ILLEGAL_STATE;
  std::optional<Deadline> deadline;
  if (args != nullptr && args->timeoutMs != 0) {
    deadline = Clock::now() + std::chrono::milliseconds(args->timeoutMs);
  }
  driver().gate_closed = true;
  if (!drain(lock, deadline)) {
    open_gate();
    return CUDA_ERROR_NOT_READY;
  }
  driver().process_state = CU_PROCESS_STATE_LOCKED;
  return CUDA_SUCCESS;
}

CUresult cuCheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs* /*reserved*/) {
  Lock lock;
  RETURN_IF_FAILED(enter_in_state(pid, CU_PROCESS_STATE_LOCKED, lock));
  RETURN_IF_FAILED(driver().sticky_error);
  if (const char* obstacle = checkpoint_obstacle()) {
    say("the CPU device cannot checkpoint a process that holds {}; release it first", obstacle);
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  RETURN_IF_FAILED(move_memory(&Backing::evacuate, CU_PROCESS_STATE_CHECKPOINTED));
  flawed::after_checkpoint();
  unmap_window();
  return CUDA_SUCCESS;
}

CUresult cuCheckpointProcessRestore(int pid, CUcheckpointRestoreArgs* args) {
  Lock lock;
  RETURN_IF_FAILED(enter_in_state(pid, CU_PROCESS_STATE_CHECKPOINTED, lock));
  const CUcheckpointRestoreArgs given = args != nullptr ? *args : CUcheckpointRestoreArgs{};
  RETURN_IF_FAILED(move_devices({given.gpuPairs, given.gpuPairsCount}));
  if (!map_window()) {
    say("the CPU device cannot restore a process that has mapped something at the device's "
        "addresses");
    driver().process_state = CU_PROCESS_STATE_FAILED;
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  RETURN_IF_FAILED(flawed::before_restore());
  return move_memory(&Backing::bring_back, CU_PROCESS_STATE_LOCKED);
}

CUresult cuCheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs* /*reserved*/) {
  Lock lock;
  RETURN_IF_FAILED(enter_in_state(pid, CU_PROCESS_STATE_LOCKED, lock));
  open_gate();
  return CUDA_SUCCESS;
}
