// Boxes of a pitched volume are filled, copied and computed on, beside a twin on the host. No MPI.
#include <cstring>

#include "tests/end_to_end/programs/program.h"

constexpr int kWidth = 20;
constexpr int kHeight = 6;
constexpr int kDepth = 5;
using Volume = unsigned char[kDepth][kHeight][kWidth];

__host__ __device__ unsigned char stir(unsigned char x, int position) { return x * 5 + position; }

__global__ void stir_all(cudaPitchedPtr volume) {
  auto* cell = static_cast<unsigned char*>(volume.ptr) + blockIdx.x * volume.pitch + threadIdx.x;
  *cell = stir(*cell, blockIdx.x * kWidth + threadIdx.x);
}

cudaMemcpy3DParms box(cudaPitchedPtr to, cudaPos to_corner, cudaPitchedPtr from,
                      cudaPos from_corner, cudaExtent extent) {
  return {nullptr, from_corner, from, nullptr, to_corner, to, extent, cudaMemcpyDefault};
}

template <typename Visit>
void for_each_row(cudaExtent extent, Visit visit) {
  for (size_t z = 0; z < extent.depth; ++z) {
    for (size_t y = 0; y < extent.height; ++y) visit(z, y);
  }
}

int main() {
  const cudaExtent whole{kWidth, kHeight, kDepth};
  const cudaExtent part{7, 3, 2};
  Volume twin = {};
  Volume seen;
  cudaPitchedPtr volume;
  CHECK(cudaMalloc3D(&volume, whole));
  CHECK(cudaMemset3D(volume, 0, whole));
  for (int step = 0; step < 12; ++step) {
    stir_all<<<kDepth * kHeight, kWidth>>>(volume);
    for_each_row(whole, [&](int z, int y) {
      for (int x = 0; x < kWidth; ++x)
        twin[z][y][x] = stir(twin[z][y][x], (z * kHeight + y) * kWidth + x);
    });
    const cudaMemcpy3DParms move = box(volume, {9, 2, 3}, volume, {4, 1, 1}, part);
    CHECK(cudaMemcpy3DAsync(&move));
    for_each_row(part, [&](int z, int y) {
      std::memcpy(&twin[z + 3][y + 2][9], &twin[z + 1][y + 1][4], part.width);
    });
    CHECK(cudaMemset3DAsync(volume, step, part));
    for_each_row(part, [&](int z, int y) { std::memset(twin[z][y], step, part.width); });

    const cudaMemcpy3DParms download = box({seen, kWidth, kWidth, kHeight}, {}, volume, {}, whole);
    CHECK(cudaMemcpy3D(&download));
    CHECK(std::memcmp(seen, twin, sizeof twin));
    std::printf("step %d: %d\n", step, seen[4][4][15]);
  }
  const cudaMemcpy3DParms too_tall = box(volume, {0, 4, 0}, volume, {}, part);
  CHECK(cudaMemcpy3D(&too_tall) != cudaErrorInvalidValue);
}
