#include "interceptor/device/device.h"

#include <unistd.h>

#include <charconv>

namespace reprise::interceptor {
namespace {

constexpr unsigned kLockTimeoutMilliseconds = 60'000;

CUuuid uuid_from(const std::string& hexadecimal) {
  CUuuid uuid{};
  for (size_t i = 0; i < std::min(sizeof uuid.bytes, hexadecimal.size() / 2); ++i) {
    unsigned char byte = 0;
    std::from_chars(&hexadecimal[2 * i], &hexadecimal[2 * i + 2], byte, 16);
    uuid.bytes[i] = static_cast<char>(byte);
  }
  return uuid;
}

}  // namespace

CUresult Device::hold_primary_context(CUdevice ordinal, CUcontext& context) {
  REPRISE_TRY_CUDA(driver().cuInit(0));
  initialized = true;
  REPRISE_TRY_CUDA(driver().cuDevicePrimaryCtxRetain(&context, ordinal));
  primary_contexts[ordinal].handle = context;
  ++primary_contexts[ordinal].retains;
  return CUDA_SUCCESS;
}

// An error that is reported only once is taken under the turn. Otherwise a thread that polls could
// take it while another finds the device idle, and passes the spoiled work as good.
CUresult Device::waiting(Issue call) {
  REPRISE_TRY_CUDA(take_deferred());
  REPRISE_TRY_CUDA(recovering(call));
  if (!injector.has_cut_a_launch()) return CUDA_SUCCESS;
  const std::lock_guard lock(turn);
  const CUresult owed = injector.after_wait(CUDA_SUCCESS);
  return owed == CUDA_SUCCESS || work.recover(owed, work.settlements()) ? CUDA_SUCCESS : owed;
}

bool Device::is_exchanging() {
  if (joining != 0) return true;
  const std::unique_lock lock(turn, std::try_to_lock);
  return lock && transfers.are_pending();
}

void Device::wait_until_idle() {
  std::unique_lock lock(turn);
  const std::vector<CUcontext> contexts = work.contexts();
  lock.unlock();
  for (CUcontext context : contexts) {
    const ScopedContext scope(context);
    driver().cuCtxSynchronize();
  }
}

Status Device::drain() {
  if (!initialized) return {};
  const CUresult drained = recovering([&] {
    const std::lock_guard lock(turn);
    REPRISE_TRY_CUDA(work.drain());
    REPRISE_TRY_CUDA(work.zero_scratch());
    return pools.release_spares();
  });
  return driver().check(defer(drained), "cannot drain the device");
}

Status Device::release() {
  if (!initialized) return {};
  work.release();
  REPRISE_TRY(virtual_memory.release());
  REPRISE_TRY(allocations.release());

  CUcheckpointLockArgs lock{.timeoutMs = kLockTimeoutMilliseconds};
  if (const Status done = driver().check(driver().cuCheckpointProcessLock(getpid(), &lock),
                                         "the driver cannot lock the process");
      !done) {
    return Error{done.error().cause, "checkpoints need driver 570 or later"};
  }
  locked_ = true;
  REPRISE_TRY(vacated_.survey());
  CUcheckpointCheckpointArgs checkpoint{};
  REPRISE_TRY(driver().check(driver().cuCheckpointProcessCheckpoint(getpid(), &checkpoint),
                             "the driver cannot checkpoint the process"));
  vacated_.hold();
  checkpointed_ = true;
  return {};
}

Status Device::reacquire(std::span<const msg::DeviceMove> moves) {
  if (std::exchange(checkpointed_, false)) {
    vacated_.give_back();
    std::vector<CUcheckpointGpuPair> pairs;
    for (const auto& [from, to] : moves) pairs.push_back({uuid_from(from), uuid_from(to)});
    CUcheckpointRestoreArgs restore{.gpuPairs = pairs.empty() ? nullptr : pairs.data(),
                                    .gpuPairsCount = static_cast<unsigned>(pairs.size())};
    REPRISE_TRY(driver().check(driver().cuCheckpointProcessRestore(getpid(), &restore),
                               "the driver cannot restore the process"));
  }
  if (std::exchange(locked_, false)) {
    CUcheckpointUnlockArgs unlock{};
    REPRISE_TRY(driver().check(driver().cuCheckpointProcessUnlock(getpid(), &unlock),
                               "the driver cannot unlock the process"));
  }
  REPRISE_TRY(allocations.reacquire(moves));
  return virtual_memory.reacquire();
}

}  // namespace reprise::interceptor
