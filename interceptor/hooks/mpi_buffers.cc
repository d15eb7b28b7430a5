// Defines interceptor/mpi/device_buffers.h, so that nothing in that folder needs the driver.

#include <thread>

#include "interceptor/hooks/memory.h"
#include "interceptor/libraries.h"
#include "interceptor/mpi/communicator.h"
#include "interceptor/mpi/device_buffers.h"
#include "interceptor/session.h"

namespace reprise::interceptor {
namespace {

// The hook of a driver function, as the application would reach it.
#define REPRISE_HOOKED(function, symbol)                                                  \
  ([] {                                                                                   \
    static auto* const hook = reinterpret_cast<decltype(&function)>(own_symbol(#symbol)); \
    return hook;                                                                          \
  }())

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Zero for memory that the driver does not know.
template <typename T>
T attribute_of(const void* pointer, CUpointer_attribute attribute) {
  T value{};
  void* result = &value;
  REPRISE_HOOKED(cuPointerGetAttributes, cuPointerGetAttributes)(1, &attribute, &result,
                                                                 address_of(pointer));
  return value;
}

// Without the device's turn, since that work may need another thread.
void wait_for_default_streams(Device& device) {
  constexpr int kSleepFraction = 16;
  constexpr Clock::duration kShortestSleep = std::chrono::microseconds(10);
  const auto running = [&] {
    const std::lock_guard lock(device.turn);
    return device.transfers.default_work_running();
  };
  for (const Deadline start = Clock::now(); running();) {
    const Clock::duration sleep = (Clock::now() - start) / kSleepFraction;
    sleep < kShortestSleep ? std::this_thread::yield() : std::this_thread::sleep_for(sleep);
  }
}

CUresult copy_and_wait(void* to, const void* from, size_t size_bytes) {
  const bool uploads = is_on_device(to);
  const Pass pass;  // The stream does not outlive a snapshot.
  const RelaxedCaptureMode relaxed(session().device.captures);
  CUstream stream = nullptr;
  REPRISE_TRY_CUDA(in_turn([&](Device& device) { return device.transfers.begin_staging(stream); }));
  wait_for_default_streams(session().device);
  REPRISE_TRY_CUDA(hooks::submit_copy(
      {address_of(to), address_of(from), size_bytes}, !uploads, stream, false, [&] {
        return uploads ? driver().cuMemcpyHtoDAsync(address_of(to), from, size_bytes, stream)
                       : driver().cuMemcpyDtoHAsync(to, address_of(from), size_bytes, stream);
      }));
  return guarded([&] { return driver().cuStreamSynchronize(stream); });
}

}  // namespace

bool may_stage_buffers() { return mpi_phase() == MpiPhase::kRunning; }

bool is_on_device(const void* address) {
  return uses_driver() &&
         attribute_of<unsigned>(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_DEVICE;
}

void copy_with_device(void* to, const void* from, size_t size_bytes) {
  CUcontext context = nullptr;
  REPRISE_HOOKED(cuCtxGetCurrent, cuCtxGetCurrent)(&context);
  if (context == nullptr) {
    refuse("a device buffer in an MPI call on a thread with no current CUDA context",
           "call cudaSetDevice on that thread first");
  }
  require(copy_and_wait(to, from, size_bytes) == CUDA_SUCCESS, MPI_ERR_BUFFER);
}

}  // namespace reprise::interceptor
