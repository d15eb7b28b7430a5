#include "interceptor/device/managed_memory.h"

#include <cstring>

#include "interceptor/pass.h"

namespace reprise::interceptor {
namespace {

// Real programs overrun small blocks, and the driver's alignment lets them.
constexpr size_t kUnitBytes = 512;
constexpr char kRemedy[] = "allocate with cudaMalloc, and copy with cudaMemcpy";

}  // namespace

CUresult ManagedMemory::allocate(CUdeviceptr& address, size_t size_bytes) {
  const size_t padded_bytes = round_up(size_bytes, kUnitBytes);
  if (padded_bytes < size_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  void* memory = nullptr;
  REPRISE_TRY_CUDA(driver().cuMemHostAlloc(&memory, padded_bytes,
                                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  // NVIDIA's comes zeroed, and programs lean on that though it is not promised.
  std::memset(memory, 0, padded_bytes);
  address = reinterpret_cast<CUdeviceptr>(memory);
  blocks_[address] = {address, size_bytes, current_context()};
  return CUDA_SUCCESS;
}

CUresult ManagedMemory::free(CUdeviceptr start) {
  if (!blocks_.contains(start)) return CUDA_ERROR_INVALID_VALUE;
  REPRISE_TRY_CUDA(driver().cuMemFreeHost(reinterpret_cast<void*>(start)));
  blocks_.erase(start);
  return CUDA_SUCCESS;
}

void ManagedMemory::forget(CUcontext context) {
  std::erase_if(blocks_, [&](const auto& entry) { return entry.second.context == context; });
}

std::optional<ManagedMemory::Block> ManagedMemory::find(CUdeviceptr address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return std::nullopt;
  const Block& block = std::prev(after)->second;
  return address - block.start < block.size_bytes ? std::optional(block) : std::nullopt;
}

void ManagedMemory::admit(const Kernel& kernel, ByteView arguments) const {
  if (blocks_.empty() || kernel.atomics == KernelSummary::Atomics::kWithinDevice) return;
  if (kernel.atomics == KernelSummary::Atomics::kSystemWide) {
    refuse("cuMemAllocManaged with the system-wide atomics of " + kernel.origin.name, kRemedy);
  }
  // Structs are not searched: their padding may hold any stale pointer.
  for (const Kernel::Parameter& parameter : kernel.parameters) {
    CUdeviceptr value = 0;
    if (parameter.size_bytes != sizeof value || parameter.offset + sizeof value > arguments.size())
      continue;
    std::memcpy(&value, &arguments[parameter.offset], sizeof value);
    if (find(value)) {
      refuse("passing memory from cuMemAllocManaged to the unanalysed kernel " + kernel.origin.name,
             "embed its PTX and leave --analysis on, or " + std::string(kRemedy));
    }
  }
}

void ManagedMemory::admit_graph() const {
  if (!blocks_.empty()) refuse("cuGraphLaunch with memory from cuMemAllocManaged alive", kRemedy);
}

}  // namespace reprise::interceptor
