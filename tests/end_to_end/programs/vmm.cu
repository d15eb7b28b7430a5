// Two launches a step, on memory from cuMemCreate: one piece is mapped twice and has no handle, and
// another keeps its contents while it is not mapped at all. With an argument, one launch a step on
// a piece that has a second address, in another reservation, in every other step.
#include <cuda.h>

#include "tests/end_to_end/programs/stir.h"

int main(int argc, char**) {
  uint32_t* plain = device_words(kWords, 1);
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t size = 0;
  CUdeviceptr base = 0;
  CHECK(cuMemGetAllocationGranularity(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CHECK(cuMemAddressReserve(&base, 4 * size, 0, 0, 0));
  const auto slot = [&](int index) { return reinterpret_cast<uint32_t*>(base + index * size); };
  const auto map = [&](int index, CUmemGenericAllocationHandle handle) {
    CHECK(cuMemMap(base + index * size, size, 0, handle, 0));
    CHECK(cuMemSetAccess(base + index * size, size, &access, 1));
  };
  CUmemGenericAllocationHandle twice = 0;
  CUmemGenericAllocationHandle roaming = 0;
  CHECK(cuMemCreate(&twice, size, &kind, 0));
  CHECK(cuMemCreate(&roaming, size, &kind, 0));
  map(0, twice);
  if (argc > 1) {
    CUdeviceptr other = 0;
    CHECK(cuMemAddressReserve(&other, size, 0, 0, 0));
    CHECK(cudaMemset(slot(0), 3, size));
    for (int step = 0; step < 16; step += 2) {
      stir(slot(0), plain, step);
      CHECK(cuMemMap(other, size, 0, twice, 0));
      CHECK(cuMemSetAccess(other, size, &access, 1));
      stir(reinterpret_cast<uint32_t*>(other), slot(0), step);
      CHECK(cudaDeviceSynchronize());
      CHECK(cuMemUnmap(other, size));
    }
    std::printf("%08x\n", checksum(slot(0), kWords));
    return 0;
  }
  map(1, twice);
  map(2, roaming);
  CHECK(cuMemRelease(twice));
  CHECK(cudaMemset(slot(1), 3, 2 * size));
  CHECK(cudaDeviceSynchronize());
  CHECK(cuMemUnmap(base + 2 * size, size));

  for (int step = 0; step < 12; ++step) {
    stir(slot(0), slot(1), step);
    const int index = 2 + step % 2;
    map(index, roaming);
    stir(slot(index), slot(1), step);
    CHECK(cudaMemcpy(plain, slot(index), kBytes, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemcpy(slot(1) + kWords + step, &step, sizeof step, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    CHECK(cuMemUnmap(base + index * size, size));
  }
  std::printf("%08x %08x\n", checksum(slot(0), 2 * kWords), checksum(plain, kWords));

  CHECK(cuMemRetainAllocationHandle(&twice, slot(1)));
  CHECK(cuMemGetAllocationPropertiesFromHandle(&kind, twice));
  CHECK(cuMemUnmap(base, 2 * size));
  CHECK(cuMemRelease(twice));
  CHECK(cuMemRelease(roaming));
  CHECK(cuMemAddressFree(base, 4 * size));
  CHECK(cudaDeviceReset());
}
