// Driver API: allocating device and host memory, and asking what a pointer is.

#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

using Origin = Range::Origin;

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

CUresult allocate(Context& context, CUdeviceptr* address, uint64_t size_bytes) {
  if (address == nullptr || size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const Range* range =
      driver().memory.allocate(Origin::kAlloc, &context, context.device, size_bytes);
  return range == nullptr ? CUDA_ERROR_OUT_OF_MEMORY : give(address, range->begin);
}

// Lets every device reach host memory at the host's own address.
Range& expose(Context& context, Origin origin, std::shared_ptr<Backing> backing, unsigned flags) {
  const std::span<std::byte> bytes = backing->bytes();
  Range range{address_of(bytes.data()), bytes.size(), origin, std::move(backing), &context, flags};
  range.writers = range.readers.set();
  return driver().memory.add(std::move(range));
}

CUresult allocate_on_host(Context& context, Backing::Kind kind, uint64_t size_bytes, unsigned flags,
                          uint64_t& address) {
  if (size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  auto backing = Backing::allocate(kind, context.device, size_bytes);
  if (!backing) return CUDA_ERROR_OUT_OF_MEMORY;
  const Origin origin = kind == Backing::Kind::kManaged ? Origin::kAlloc : Origin::kHostAlloc;
  address = expose(context, origin, std::move(backing), flags).begin;
  return CUDA_SUCCESS;
}

const Range* range_starting_at(uint64_t address, Origin origin) {
  const Range* range = driver().memory.range_at(address);
  return range != nullptr && range->begin == address && range->origin == origin ? range : nullptr;
}

// Waits for the work that may use the memory, as the real driver does.
CUresult release(Call& call, uint64_t address, Origin origin) {
  const Range* range = range_starting_at(address, origin);
  if (range == nullptr) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_FAILED(call.synchronize(*range->context));
  driver().memory.remove(address);
  return CUDA_SUCCESS;
}

// Managed memory never moves here, so all that is left of placing it is the check.
CUresult check_managed(uint64_t address, uint64_t size_bytes) {
  const Range* range = driver().memory.range_at(address);
  return range != nullptr && range->backing->kind() == Backing::Kind::kManaged &&
                 size_bytes <= range->size_bytes - (address - range->begin)
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

template <typename T, typename Value>
CUresult give_as(void* destination, Value value) {
  return give(static_cast<T*>(destination), value);
}

// Without a range, gives the attribute's default.
CUresult get_attribute(void* data, CUpointer_attribute attribute, uint64_t address,
                       const Range* range) {
  const Range none;
  const Range& found = range != nullptr ? *range : none;
  const Backing* backing = found.backing.get();
  const auto* reservation =
      found.origin == Origin::kMap ? driver().memory.reservation_at(address) : nullptr;
  const auto is = [&](Backing::Kind kind) { return backing != nullptr && backing->kind() == kind; };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give_as<CUcontext>(data, driver().contexts.handle_of(found.context));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (backing == nullptr) return give_as<unsigned>(data, 0);
      return give_as<unsigned>(data,
                               backing->is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give_as<uint64_t>(data, range != nullptr ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give_as<uint64_t>(data, is_device_address(address) ? 0 : address);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return give_as<uint64_t>(data, backing != nullptr ? backing->id() : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give_as<unsigned>(data, is(Backing::Kind::kManaged));
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give_as<int>(data, backing != nullptr ? backing->device() : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give_as<uint64_t>(data, reservation != nullptr ? reservation->begin : found.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give_as<size_t>(data,
                             reservation != nullptr ? reservation->size_bytes : found.size_bytes);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return give_as<uint64_t>(data, found.begin);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return give_as<size_t>(data, found.size_bytes);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return give_as<bool>(data, range != nullptr);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return give_as<bool>(data, false);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return give_as<CUmemoryPool>(data, nullptr);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  ENTER(kContext);
  if (free_bytes != nullptr) *free_bytes = Backing::free_bytes(call.context().device);
  if (total_bytes != nullptr) *total_bytes = Backing::total_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size_bytes) {
  ENTER(kContext);
  return allocate(call.context(), address, size_bytes);
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width_bytes, size_t height,
                         unsigned element_bytes) {
  ENTER(kContext);
  if (element_bytes != 4 && element_bytes != 8 && element_bytes != 16) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  RETURN_IF_FAILED(give(pitch, round_up(width_bytes, kAllocationAlignment)));
  size_t size_bytes = 0;
  if (__builtin_mul_overflow(*pitch, height, &size_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  return allocate(call.context(), address, size_bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr* result, size_t size_bytes, unsigned flags) {
  ENTER(kContext);
  if (result == nullptr || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  // Real programs overrun small blocks, and a GPU's alignment lets them.
  const uint64_t padded_bytes = std::max(size_bytes, round_up(size_bytes, kAllocationAlignment));
  uint64_t address = 0;
  RETURN_IF_FAILED(
      allocate_on_host(call.context(), Backing::Kind::kManaged, padded_bytes, 0, address));
  return give(result, address);
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size_bytes, CUmem_advise, CUmemLocation) {
  ENTER(kContext);
  return check_managed(address, size_bytes);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size_bytes, CUmemLocation, unsigned,
                            CUstream) {
  ENTER(kContext);
  return check_managed(address, size_bytes);
}

CUresult cuStreamAttachMemAsync(CUstream, CUdeviceptr address, size_t size_bytes, unsigned) {
  ENTER(kContext);
  return check_managed(address, size_bytes);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(kContext);
  return address == 0 ? CUDA_SUCCESS : release(call, address, Origin::kAlloc);
}

CUresult cuMemHostAlloc(void** pointer, size_t size_bytes, unsigned flags) {
  constexpr unsigned kFlags =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  ENTER(kContext);
  if (pointer == nullptr || (flags & ~kFlags) != 0) return CUDA_ERROR_INVALID_VALUE;
  if (size_bytes == 0) return give(pointer, nullptr);
  uint64_t address = 0;
  RETURN_IF_FAILED(
      allocate_on_host(call.context(), Backing::Kind::kPinned, size_bytes, flags, address));
  return give(pointer, reinterpret_cast<void*>(address));
}

CUresult cuMemAllocHost(void** pointer, size_t size_bytes) {
  return cuMemHostAlloc(pointer, size_bytes, 0);
}

CUresult cuMemFreeHost(void* pointer) {
  ENTER(kContext);
  return pointer == nullptr ? CUDA_SUCCESS : release(call, address_of(pointer), Origin::kHostAlloc);
}

CUresult cuMemHostRegister(void* pointer, size_t size_bytes, unsigned flags) {
  ENTER(kContext);
  const uint64_t address = address_of(pointer);
  if (pointer == nullptr || size_bytes == 0 || is_device_address(address)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (driver().memory.overlaps(address, size_bytes)) {
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  auto backing = std::make_shared<Backing>(Backing::Kind::kRegistered, call.context().device,
                                           static_cast<std::byte*>(pointer), size_bytes);
  Range& range = expose(call.context(), Origin::kHostRegister, std::move(backing), flags);
  if ((flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0) range.writers.reset();
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* pointer) {
  ENTER(kContext);
  const CUresult result = release(call, address_of(pointer), Origin::kHostRegister);
  return result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : result;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  ENTER(kContext);
  const Range* range = driver().memory.range_at(address_of(pointer));
  if (range == nullptr || !range->backing->is_host() || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return give(address, address_of(pointer));
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  ENTER(kContext);
  const Range* range = driver().memory.range_at(address_of(pointer));
  if (range == nullptr || !range->backing->is_host()) return CUDA_ERROR_INVALID_VALUE;
  return give(flags, range->host_flags);
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size_bytes, CUdeviceptr address) {
  ENTER(kContext);
  const Range* range = driver().memory.range_at(address);
  if (range == nullptr) return CUDA_ERROR_NOT_FOUND;
  if (base != nullptr) *base = range->begin;
  if (size_bytes != nullptr) *size_bytes = range->size_bytes;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER(kInit);
  const Range* range = driver().memory.range_at(address);
  if (range == nullptr ||
      (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && is_device_address(address))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return get_attribute(data, attribute, address, range);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  ENTER(kInit);
  if (attributes == nullptr || data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Range* range = driver().memory.range_at(address);
  for (unsigned i = 0; i < count; ++i) {
    RETURN_IF_FAILED(get_attribute(data[i], attributes[i], address, range));
  }
  return CUDA_SUCCESS;
}
