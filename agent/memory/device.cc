#include "agent/memory/device.h"

#include <fcntl.h>
#include <fmt/core.h>

namespace reprise {

Result<std::unique_ptr<Device>> Device::open(const Driver& driver, int ordinal) {
  CUdevice handle = 0;
  REPRISE_TRY(driver.check(driver.cuDeviceGet(&handle, ordinal),
                           fmt::format("cannot find device {}", ordinal)));
  auto device = std::make_unique<Device>(driver, handle);
  CUcontext context = nullptr;
  if (Status made = device->check(driver.cuDevicePrimaryCtxRetain(&context, handle),
                                  fmt::format("the agent has no context on device {}", ordinal));
      !made) {
    if (made.error().next == Error::Next::kFreeDeviceMemory) return made.error();
    return Error{made.error().cause,
                 "if the device is in exclusive-process mode, use --save driver"};
  }
  device->context_ = context;
  int rdma = 0;
  const CUresult asked = driver.cuDeviceGetAttribute(
      &rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, handle);
  CUmemAllocationProp& shareable = device->shareable_;
  shareable.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  shareable.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  shareable.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  shareable.location.id = ordinal;
  shareable.allocFlags.gpuDirectRDMACapable = asked == CUDA_SUCCESS && rdma != 0;
  return device;
}

Device::~Device() {
  if (!context_) return;
  for (CUstream stream : copy_streams_) enter().cuStreamDestroy(stream);
  driver_.cuCtxSetCurrent(nullptr);
  driver_.cuDevicePrimaryCtxRelease(device_);
}

const Driver& Device::enter() const {
  // If this fails, so does the caller's call, and that is the error to report.
  if (driver_.cuCtxSetCurrent(context_) != CUDA_SUCCESS) driver_.cuCtxSetCurrent(nullptr);
  return driver_;
}

Result<CUstream> Device::copy_stream(size_t index) const {
  while (copy_streams_.size() <= index) {
    CUstream stream = nullptr;
    REPRISE_TRY(
        check(enter().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cannot make a stream"));
    copy_streams_.push_back(stream);
  }
  return copy_streams_[index];
}

Status Device::check(CUresult result, std::string_view what) const {
  Status status = driver_.check(result, what);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return status;
  return Error{status.error().cause, "use less device memory", Error::Next::kFreeDeviceMemory};
}

Result<PinnedBytes> pin(const Device& device, size_t size_bytes) {
  const Driver& driver = device.enter();
  void* bytes = nullptr;
  REPRISE_TRY(driver.check(driver.cuMemHostAlloc(&bytes, size_bytes, CU_MEMHOSTALLOC_PORTABLE),
                           "cannot pin host memory"));
  return PinnedBytes(static_cast<std::byte*>(bytes), Unpin{&device});
}

Result<std::shared_ptr<MappedSlab>> MappedSlab::create(const Device& device,
                                                       const msg::Slab& slab) {
  auto mapped = std::make_shared<MappedSlab>(device, slab);
  if (const Status made = mapped->allocate(); !made) {
    return made.error().within(
        fmt::format("cannot make {} bytes on device {}", slab.size_bytes, slab.device));
  }
  return mapped;
}

Status MappedSlab::allocate() {
  const Driver& driver = device_.enter();
  const size_t size = slab_.size_bytes;
  CUmemGenericAllocationHandle handle = 0;
  REPRISE_TRY(
      device_.check(driver.cuMemCreate(&handle, size, &device_.shareable(), 0), "cuMemCreate"));
  handle_ = handle;
  CUdeviceptr address = 0;
  REPRISE_TRY(
      device_.check(driver.cuMemAddressReserve(&address, size, 0, 0, 0), "cuMemAddressReserve"));
  address_ = address;
  REPRISE_TRY(device_.check(driver.cuMemMap(address, size, 0, handle, 0), "cuMemMap"));
  mapped_ = true;
  const CUmemAccessDesc access{device_.shareable().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return device_.check(driver.cuMemSetAccess(address, size, &access, 1), "cuMemSetAccess");
}

MappedSlab::~MappedSlab() {
  const Driver& driver = device_.enter();
  if (mapped_) driver.cuMemUnmap(address_, slab_.size_bytes);
  if (address_ != 0) driver.cuMemAddressFree(address_, slab_.size_bytes);
  if (handle_) driver.cuMemRelease(*handle_);
}

Result<Fd> MappedSlab::share() const {
  const Driver& driver = device_.enter();
  int fd = -1;
  REPRISE_TRY(device_.check(driver.cuMemExportToShareableHandle(
                                &fd, *handle_, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
                            "cannot export device memory"));
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Fd(fd);
}

}  // namespace reprise
