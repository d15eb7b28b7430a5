// What the generated kernels of the soundness campaign lack, and the CPU device cannot run.
#include <cuda.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>
#include <cstdint>
#include <cstdio>

namespace {

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned shared_address(const void* at) { return __cvta_generic_to_shared(at); }

__device__ __noinline__ void put(float* row, int64_t column, float value) { row[column] = value; }

}  // namespace

__device__ float totals[64];
__constant__ float weights[16];
__managed__ int visits;

// Divides by a multiplier and a shift that the host has worked out.
struct Divider {
  unsigned divisor, multiplier, shift;
};

struct Addends {
  uint64_t all[33];
};

extern "C" {

__global__ void walk_backwards(float* last, int64_t stride, int64_t count) {
  for (int64_t i = thread(); i < count; i += gridDim.x * blockDim.x) last[-i * stride] = 1;
}

__global__ void rows(float* out, int width, int pitch) {
  const int i = static_cast<int>(thread());
  out[i / width * pitch + i % width] = 1;
}

__global__ void long_rows(float* out, int64_t first, int64_t width, int64_t pitch) {
  const int64_t i = first + thread();
  out[i / width * pitch + i % width] = 1;
}

__global__ void rows_by_multiplier(float* out, Divider by, unsigned pitch) {
  const unsigned i = thread();
  const unsigned row = (__umulhi(i, by.multiplier) + i) >> by.shift;
  out[row * pitch + (i - row * by.divisor)] = 1;
}

__global__ void long_rows_of_ten(float* out, uint64_t first) {
  const uint64_t i = first + thread();
  out[i / 10 * 1000 + i % 10] = 1;
}

__global__ void long_hundreds(float* out, int64_t first) { out[(first + thread()) / 100] = 1; }

// More addends than a sum is multiplied out for.
__global__ void long_sum(float* out, Addends addends, uint64_t divisor) {
  uint64_t sum = 0;
#pragma unroll
  for (const uint64_t addend : addends.all) sum += addend;
  out[sum / divisor] = 1;
}

__global__ void vote_by_clock(float* out, const int* in) {
  const unsigned mask = (clock() & 1) != 0 ? ~0U : 0xffffU << (threadIdx.x & 16);
  for (int round = 0; round < in[thread()]; ++round) {
    if (__ballot_sync(mask, round & threadIdx.x & 1) >> 16 != 0) out[thread()] = 1;
  }
}

__global__ void vote_among_active(float* out, const int* in) {
  if (in[thread()] > 0 && __ballot_sync(__activemask(), in[thread()] & 1) >> 16 != 0)
    out[thread()] = 1;
}

__global__ void space_by_clock(float* out, float* global) {
  __shared__ float shared[1];
  if (__isGlobal((clock() & 1) != 0 ? global : shared) != 0) out[thread()] = 1;
}

// A row for each warp, whose number is taken from its first lane after a loop of other exchanges.
__global__ void warp_rows(float* out, int rounds) {
  float sum = static_cast<float>(threadIdx.x);
  for (int round = 0; round < rounds; ++round) sum += __shfl_xor_sync(~0U, sum, 1);
  out[__shfl_sync(~0U, threadIdx.x / 32, 0) * 100 + threadIdx.x % 32] = sum;
}

__global__ void call(float* out, int64_t column) { put(out + thread(), column, 1); }

__global__ void rare_floats(float* out, const float* in) {
  out[thread()] = sqrtf(in[thread()]) / in[0] + static_cast<float>(1.0 / in[1]);
}

__global__ void choose(char* out, const float* in, int kind) {
  const unsigned i = thread();
  switch (kind) {
    case 0:
      out[i] = 1;
      break;
    case 1:
      reinterpret_cast<short*>(out)[i] = static_cast<short>(in[i]);
      break;
    case 2:
      reinterpret_cast<float*>(out)[i] = __expf(in[i]);
      break;
    case 3:
      reinterpret_cast<double*>(out)[i] = in[i];
      break;
    case 4:
      reinterpret_cast<float4*>(out)[i] = {in[i], 0, 1, 2};
      break;
    case 5:
      atomicAdd(reinterpret_cast<float*>(out), in[i]);
      break;
    case 6:
      reinterpret_cast<__half*>(out)[i] = in[i];
      break;
    default:
      break;
  }
}

__global__ void one_or_many(float* one, float* const* many, int is_many) {
  (is_many != 0 ? many[blockIdx.x] : one)[threadIdx.x] = 1;
}

__global__ void variables(int count) {
  assert(count <= 64);
  if (threadIdx.x < count) totals[threadIdx.x] = weights[threadIdx.x % 16];
}

__global__ void managed() { visits = 1; }
__global__ void prints(int value) { printf("%d\n", value); }
__global__ void texture(float* out, cudaTextureObject_t in) { *out = tex1Dfetch<float>(in, 0); }
__global__ void clocked(long long* out) { out[thread()] = clock64(); }

// One warp, one tile of 16 by 16.
__global__ void tile_product(float* c, const __half* a, int depth, float beta) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) __half tile[256];
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  if (beta != 0) load_matrix_sync(sum, c, 16, mem_row_major);
  for (int k = 0; k < depth; ++k) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(
                     shared_address(&tile[8 * threadIdx.x])),
                 "l"(a + 256 * k + 8 * threadIdx.x)
                 : "memory");
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    load_matrix_sync(left, tile, 16);
    load_matrix_sync(right, tile, 16);
    mma_sync(sum, left, right, sum);
    __syncthreads();
  }
  store_matrix_sync(c, sum, 16, mem_row_major);
}

#if __CUDA_ARCH__ >= 900

__global__ void bulk_copy(char* out, const char* in, unsigned size_bytes) {
  __shared__ alignas(128) char staged[4096];
  __shared__ uint64_t barrier;
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%4];"
      "cp.async.bulk.global.shared::cta.bulk_group [%2], [%0], %3;" ::"r"(shared_address(staged)),
      "l"(in), "l"(out), "r"(size_bytes), "r"(shared_address(&barrier))
      : "memory");
}

__global__ void tensor_product(const __grid_constant__ CUtensorMap out,
                               const __grid_constant__ CUtensorMap in) {
  __shared__ alignas(1024) float tile[1024];
  __shared__ uint64_t barrier;
  const unsigned at = shared_address(tile);
  const unsigned arrived = shared_address(&barrier);
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.init.shared.b64 [%2], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%2], 4096;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %3}], [%2];" ::"r"(at),
        "l"(&in), "r"(arrived), "r"(blockIdx.x)
        : "memory");
  }
  __syncthreads();
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::
          "r"(arrived)
      : "memory");
  float4 sum{};
  const uint64_t matrix = at >> 4;
#if __CUDA_ARCH__ == 900
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "l"(matrix)
      : "memory");
#else
  __shared__ unsigned columns;
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(
                   shared_address(&columns))
               : "memory");
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %4, 0;"
      "tcgen05.mma.cta_group::1.kind::f16 [%4], %5, %5, %4, p; }"
      "tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4]; tcgen05.wait::ld.sync.aligned;"
      "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %4, 32;"
      : "=f"(sum.x), "=f"(sum.y), "=f"(sum.z), "=f"(sum.w)
      : "r"(columns), "l"(matrix)
      : "memory");
#endif
  reinterpret_cast<float4*>(tile)[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %2}], [%0];" ::"r"(at),
        "l"(&out), "r"(blockIdx.x)
        : "memory");
  }
}

#endif
}
