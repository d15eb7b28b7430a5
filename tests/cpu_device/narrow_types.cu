// Narrow floats and packed integers: the device's instructions against the plain C++ that NVIDIA's
// headers give the host for the same functions. Prints each difference.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdio>
#include <cstring>

#include "tests/exec/portable.h"

constexpr unsigned kInputs = 1 << 16;
constexpr unsigned kResults = 18;

struct Results {
  unsigned words[kResults];
};

// Which NaN comes out is not specified.
template <typename Half>
__host__ __device__ unsigned bits(Half x) {
  unsigned short raw = 0;
  memcpy(&raw, &x, sizeof raw);
  return __hisnan(x) ? ~0U : raw;
}

__host__ __device__ Results compute(unsigned short i) {
  const uint64_t noise = portable::scramble(i);
  const auto a = static_cast<unsigned>(noise);
  const auto b = static_cast<unsigned>(noise >> 32);
  const __half h = __ushort_as_half(i);
  const __half g = __ushort_as_half(a);
  const __nv_bfloat16 x = __ushort_as_bfloat16(i);
  const __nv_bfloat16 y = __ushort_as_bfloat16(i + a % 1024);
  const float2 pair = {__half2float(h), __bfloat162float(x)};
  // Just above a tie, by less than a double can hold.
  const long long wide = (i | 0x80LL) << 46 | a % 2;
  return {{bits(h + g), bits(h * g), bits(__hmax(h, g)), bits(x - y), bits(x * y),
           bits(__float2half_rz(pair.y)), bits(__float2bfloat16_ru(pair.x)),
           bits(__ll2bfloat16_rn(wide)), bits(__ll2bfloat16_rn(-wide)),
           __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3),
           __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2),
           __nv_cvt_halfraw2_to_fp8x2(__half2(h, g), __NV_SATFINITE, __NV_E4M3),
           bits(__half2(__nv_cvt_fp8x2_to_halfraw2(i, __NV_E4M3)).x),
           bits(__half2(__nv_cvt_fp8x2_to_halfraw2(i, __NV_E5M2)).y), __vimax_s16x2_relu(a, b),
           __vimin3_u16x2(a, b, a ^ b), __viaddmin_s16x2(a, b, a ^ b),
           __viaddmax_u16x2(a, b, a ^ b)}};
}

__global__ void compute_all(Results* results) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = compute(i);
}

int main() {
  Results* results = nullptr;
  if (cudaMallocHost(&results, kInputs * sizeof *results) != cudaSuccess) return 1;
  compute_all<<<kInputs / 256, 256>>>(results);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  int differences = 0;
  for (unsigned i = 0; i < kInputs && differences < 20; ++i) {
    const Results twin = compute(i);
    for (unsigned k = 0; k < kResults; ++k) {
      if (twin.words[k] == results[i].words[k]) continue;
      std::printf("result %u of %#x is %#x, not %#x\n", k, i, results[i].words[k], twin.words[k]);
      ++differences;
    }
  }
  std::puts("done");
}
