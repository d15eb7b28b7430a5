// Virtual memory, within a process and between two, and process checkpoints.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "common/base/types.h"
#include "tests/cpu_device/fixture.h"

namespace reprise::cpu_test {
namespace {

using Memory = DeviceTest;
using Checkpoint = DeviceTest;
using Handle = CUmemGenericAllocationHandle;

constexpr size_t kGranule = 2 * kMiB;
constexpr auto kFdType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr CUmemLocation kDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0};

Handle create(size_t size = kGranule) {
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, kFdType, kDevice};
  Handle handle = 0;
  EXPECT_OK(cuMemCreate(&handle, size, &properties, 0));
  return handle;
}

int export_fd(Handle handle) {
  int fd = -1;
  EXPECT_OK(cuMemExportToShareableHandle(&fd, handle, kFdType, 0));
  return fd;
}

Handle import_and_close(int fd) {
  Handle handle = 0;
  EXPECT_OK(cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(fd), kFdType));
  close(fd);
  return handle;
}

CUdeviceptr reserve(size_t size = kGranule) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAddressReserve(&address, size, 0, 0, 0));
  return address;
}

void allow(CUdeviceptr address, size_t size) {
  const CUmemAccessDesc access{kDevice, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  EXPECT_OK(cuMemSetAccess(address, size, &access, 1));
}

// The mapping is then all that holds the memory.
CUdeviceptr map_and_release(Handle handle, CUdeviceptr address) {
  EXPECT_OK(cuMemMap(address, kGranule, 0, handle, 0));
  allow(address, kGranule);
  EXPECT_OK(cuMemRelease(handle));
  return address;
}

TEST_F(Memory, FollowsTheRulesOfVirtualMemory) {
  const CUdeviceptr address = reserve(2 * kGranule);
  const Handle handle = create(2 * kGranule);
  EXPECT_EQ(cuMemMap(address + 4096, kGranule, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemMap(address, 2 * kGranule, 0, handle, 0));
  EXPECT_EQ(cuMemMap(address, 2 * kGranule, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD8(address, 1, 1), CUDA_ERROR_INVALID_VALUE);
  allow(address, 2 * kGranule);
  EXPECT_OK(cuMemsetD8(address, 1, 1));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(cuMemUnmap(address, kGranule), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAddressFree(address, 2 * kGranule), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemUnmap(address, 2 * kGranule));
  EXPECT_OK(cuMemRelease(handle));
  EXPECT_OK(cuMemAddressFree(address, 2 * kGranule));
}

TEST_F(Memory, CopiesCrossMappings) {
  const CUdeviceptr address = reserve(2 * kGranule);
  map_and_release(create(), address);
  map_and_release(create(), address + kGranule);
  const CUdeviceptr seam = address + kGranule - 2 * sizeof(int);
  EXPECT_OK(cuMemcpyDtoD(seam, upload<int>({1, 2, 3, 4}), 4 * sizeof(int)));
  EXPECT_OK(cuMemsetD32(seam + sizeof(int), 9, 2));
  EXPECT_EQ(download<int>(seam, 4), std::vector({1, 9, 9, 4}));
  EXPECT_OK(cuMemUnmap(address, 2 * kGranule));
}

TEST_F(Memory, UnmappingDoesNotWaitForTheDevice) {
  const auto unmap_early = [] {
    CUmodule module = load_module();
    const CUdeviceptr address = map_and_release(create(), reserve());
    Gate gate(nullptr);
    EXPECT_OK(launch_add(module, address, 1));
    EXPECT_OK(cuMemUnmap(address, kGranule));
    gate.open();
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    _exit(HasFailure());
  };
  EXPECT_EXIT(unmap_early(), testing::ExitedWithCode(0), "");
}

TEST_F(Memory, OutlivesAProcessThatImportedIt) {
  const Handle handle = create();
  const int fd = export_fd(handle);
  fcntl(fd, F_SETFD, 0);
  // The child runs this test again from the top, and must use our descriptor, not its own.
  setenv("EXPORTED_FD", std::to_string(fd).c_str(), 0);
  const CUdeviceptr address = map_and_release(handle, reserve());
  EXPECT_OK(cuMemsetD32(address, 40, 1));
  EXPECT_OK(cuCtxSynchronize());

  const auto use_and_die = [] {
    const Handle imported = import_and_close(std::stoi(getenv("EXPORTED_FD")));
    launch_add(load_module(), map_and_release(imported, reserve()), 2);
    cuCtxSynchronize();
    raise(SIGKILL);
  };
  EXPECT_EXIT(use_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_int(address), 42);
  EXPECT_OK(cuMemUnmap(address, kGranule));
  close(fd);
  unsetenv("EXPORTED_FD");
}

TEST_F(Checkpoint, ReleasesEverythingAndBringsItBack) {
  const auto before = outside_resources();
  CUmodule module = load_module();
  CUstream stream = make_stream();
  const CUdeviceptr plain = upload<int>({1});
  const CUdeviceptr mapped = map_and_release(create(), reserve());
  const CUdeviceptr reserved = reserve();
  EXPECT_OK(launch_add(module, mapped, 7, stream));
  EXPECT_NE(outside_resources(), before);

  EXPECT_EQ(cuCheckpointProcessCheckpoint(getpid(), nullptr), CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_OK(cuCheckpointProcessLock(getpid(), nullptr));
  auto held = std::async(std::launch::async, [&] {
    use_device(0);
    return read_int(plain);
  });
  EXPECT_OK(cuCheckpointProcessCheckpoint(getpid(), nullptr));
  EXPECT_EQ(outside_resources(), before);
  EXPECT_EQ(cuCheckpointProcessUnlock(getpid(), nullptr), CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_OK(cuCheckpointProcessRestore(getpid(), nullptr));
  EXPECT_EQ(held.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  EXPECT_OK(cuCheckpointProcessUnlock(getpid(), nullptr));

  EXPECT_EQ(held.get(), 1);
  EXPECT_OK(launch_add(module, mapped, 1, stream));
  EXPECT_EQ(read_int(mapped, stream), 8);
  CUdeviceptr launches = 0;
  EXPECT_OK(cuModuleGetGlobal(&launches, nullptr, module, "launches"));
  EXPECT_EQ(read_int(launches), 102);
  EXPECT_OK(cuMemUnmap(map_and_release(create(), reserved), kGranule));
  EXPECT_OK(cuMemUnmap(mapped, kGranule));
}

TEST_F(Checkpoint, FailsWhileImportedOrManagedMemoryIsAlive) {
  const Handle own = create();
  const Handle imported = import_and_close(export_fd(own));
  EXPECT_OK(cuMemRelease(own));
  EXPECT_EQ(try_checkpoint(), CUDA_ERROR_NOT_SUPPORTED);
  CUdeviceptr address = map_and_release(imported, reserve());
  EXPECT_EQ(try_checkpoint(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_OK(cuMemUnmap(address, kGranule));
  EXPECT_OK(try_checkpoint());
  EXPECT_OK(cuMemAllocManaged(&address, 4, CU_MEM_ATTACH_GLOBAL));
  EXPECT_EQ(try_checkpoint(), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(Checkpoint, ALockGivesUpOnABlockedStream) {
  Gate gate(nullptr);
  CUcheckpointLockArgs args{.timeoutMs = 10};
  EXPECT_EQ(cuCheckpointProcessLock(getpid(), &args), CUDA_ERROR_NOT_READY);
  gate.open();
  EXPECT_OK(cuCtxSynchronize());
}

}  // namespace
}  // namespace reprise::cpu_test
