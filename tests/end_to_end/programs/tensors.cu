// Copies matrices tile by tile through tensor maps, which are all encoded before the first launch.
// Its launches: out of place; in place; to a map with a replaced address; from a map with the bit
// cleared that CUTLASS clears; a graph of the first; and one that is given a map that it does not
// use, and that nobody encoded. With the argument `tampered`, the first map is changed beforehand.
#include <cuda.h>

#include "tests/end_to_end/programs/program.h"

constexpr int kTile = 8;
constexpr int kWidth = 20;  // The last tiles overhang.
constexpr int kPitch = 24;
constexpr int kHeight = 13;
constexpr int kWords = kPitch * kHeight;

extern "C" __global__ void add_to_tiles(uint32_t addend, const __grid_constant__ CUtensorMap from,
                                        const __grid_constant__ CUtensorMap to, int columns) {
  __shared__ alignas(128) uint32_t tile[kTile * kTile];
  __shared__ uint64_t arrival;
  if (columns == 0) return;
  const auto box = static_cast<uint32_t>(__cvta_generic_to_shared(tile));
  const auto barrier = static_cast<uint32_t>(__cvta_generic_to_shared(&arrival));
  const int x = blockIdx.x * kTile;
  const int y = blockIdx.y * kTile;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                 "n"(sizeof tile)
                 : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(box),
        "l"(&from), "r"(x), "r"(y), "r"(barrier)
        : "memory");
  }
  __syncthreads();
  for (uint32_t arrived = 0; arrived == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(arrived)
        : "r"(barrier)
        : "memory");
  }
  tile[threadIdx.x] += addend;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&to),
      "r"(x), "r"(y), "r"(box)
      : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

CUresult encode(CUtensorMap& map, uint32_t* matrix, cuuint64_t pitch = kPitch,
                cuuint32_t columns = kTile) {
  const cuuint64_t sizes[] = {kWidth, kHeight};
  const cuuint64_t strides[] = {pitch * sizeof *matrix};
  const cuuint32_t box[] = {columns, kTile};
  const cuuint32_t steps[] = {1, 1};
  return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, matrix, sizes, strides,
                                box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

std::vector<uint32_t> download(const uint32_t* matrix) {
  std::vector<uint32_t> words(kWords);
  CHECK(cudaMemcpy(words.data(), matrix, kWords * sizeof *matrix, cudaMemcpyDeviceToHost));
  return words;
}

int main(int argc, char**) {
  uint32_t* matrices[] = {device_words(kWords, 1), device_words(kWords, 2),
                          device_words(kWords, 3)};
  const std::vector<uint32_t> first = download(matrices[0]);
  const std::vector<uint32_t> third = download(matrices[2]);
  CUtensorMap a;
  CUtensorMap b;
  CHECK(encode(a, matrices[0] + 1) != CUDA_ERROR_INVALID_VALUE);
  CHECK(encode(a, matrices[0], kPitch + 1) != CUDA_ERROR_INVALID_VALUE);
  CHECK(encode(a, matrices[0], kPitch, kTile + 1) != CUDA_ERROR_INVALID_VALUE);
  CHECK(encode(a, matrices[0]));
  CHECK(encode(b, matrices[1]));
  if (argc > 1) a.opaque[0] += 16;
  CUtensorMap c = b;
  CHECK(cuTensorMapReplaceAddress(&c, matrices[2]));
  CUtensorMap corrected = a;
  corrected.opaque[1] &= ~(uint64_t{1} << 21);

  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  const auto add = [&](uint32_t addend, const CUtensorMap& from, const CUtensorMap& to,
                       int columns = kWidth) {
    const dim3 grid((kWidth + kTile - 1) / kTile, (kHeight + kTile - 1) / kTile);
    add_to_tiles<<<grid, kTile * kTile, 0, stream>>>(addend, from, to, columns);
  };
  add(1, a, b);
  add(20, b, b);
  add(300, b, c);
  add(4000, corrected, b);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add(50000, c, a);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  CHECK(cudaGraphLaunch(instance, stream));
  add(0, CUtensorMap{}, b, 0);

  const std::vector<uint32_t> result = download(matrices[2]);
  for (int i = 0; i < kWords; ++i)
    CHECK(result[i] != (i % kPitch < kWidth ? first[i] + 321 : third[i]));
  for (const uint32_t* matrix : matrices) std::printf("sum %08x\n", checksum(matrix, kWords));
}
