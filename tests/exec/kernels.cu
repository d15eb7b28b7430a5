#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>

#include "tests/exec/portable.h"

constexpr unsigned kWarp = 0xffffffff;

__constant__ int weights[4] = {3, -5, 7};
__device__ int table[3] = {10, 20, 30};
__device__ int* middle = &table[1];

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" {

__global__ void integers(uint64_t* out) { out[thread()] = portable::integers(thread()); }
__global__ void control(uint64_t* out) { out[thread()] = portable::control(thread()); }
__global__ void floats(float* x) {
  x[thread()] = portable::elementary(thread() % portable::kFunctions, x[thread()]);
}
__global__ void doubles(double* x) {
  x[thread()] = portable::elementary(thread() % portable::kFunctions, x[thread()]);
}

__global__ void halves(float* x) {
  const __half2 pair = __floats2half2_rn(x[thread()], 2);
  const __half2 squares = __hfma2(pair, pair, pair);
  const __nv_bfloat16 four = __hadd(__float2bfloat16(1), __float2bfloat16(3));
  x[thread()] = __low2float(squares) + __high2float(squares) * __bfloat162float(four);
}

__global__ void vectors(portable::Vectors* all) {
  extern __shared__ portable::Vectors staged[];
  portable::fold_thrice(all[thread()], staged[blockDim.x - 1 - threadIdx.x], thread());
}

__global__ void matmul(const float* a, const float* b, float* c, int n) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum = fmaf(a[row * n + k], b[k * n + column], sum);
  c[row * n + column] = sum;
}

__global__ void by_value(char tag, portable::Triple t, int4* out) {
  out[thread()] = {tag + t.small, static_cast<int>(t.real), t.words[thread() % 3],
                   weights[thread() % 4] + *middle};
}

__global__ __launch_bounds__(256) void block_sums(const int* in, int* out, unsigned n) {
  __shared__ int offset;
  extern __shared__ int partial[];
  if (threadIdx.x == 0) offset = 5 * n;
  partial[threadIdx.x] = thread() < n ? in[thread()] : 0;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) return;
    partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  out[blockIdx.x] = partial[0] + offset;
}

__global__ void together(unsigned* all) {
  const unsigned t = threadIdx.x;
  unsigned* out = all + 12 * t;
  out[0] = __shfl_down_sync(kWarp, t, 3, 16);
  out[1] = __shfl_up_sync(kWarp, t, 2, 8);
  out[2] = __shfl_xor_sync(kWarp, t, 5);
  out[3] = __shfl_sync(kWarp, t, 6, 4);
  out[4] = __ballot_sync(kWarp, t % 4 == 1);
  out[5] = 2 * __all_sync(kWarp, t < 40) + __any_sync(kWarp, t == 40);
  out[6] = __match_any_sync(kWarp, t / 8);
  out[7] = __reduce_add_sync(kWarp, t);
  out[8] = __syncthreads_count(t % 3 == 0);
  out[9] = 2 * __syncthreads_and(t != 5) + __syncthreads_or(t == 5);
  if (t % 2 == 0) {
    out[10] = __activemask();
    out[11] = __shfl_xor_sync(kWarp, 100 + t, 1);
  } else {
    out[11] = __shfl_sync(kWarp, 200 + t, t - 1);
    __syncwarp(0xaaaaaaaa);
  }
}

__global__ void atomics(int* words, float* sum, double* wide_sum) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 2);
  atomicMin(&words[0], 5 - static_cast<int>(thread()));
  atomicInc(reinterpret_cast<unsigned*>(&words[1]), 6);
  atomicAdd(sum, 0.5F);
  atomicAdd(wide_sum, 0.25);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&words[2], count);
}

// The first threads wait for the last, then all compete for a lock.
__global__ void spin(volatile int* words) {
  if (threadIdx.x == blockDim.x - 1) words[0] = 1;
  while (words[0] == 0) continue;
  int* lock = const_cast<int*>(&words[1]);
  while (atomicCAS(lock, 0, 1) != 0) continue;
  words[2] = words[2] + 1;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void greet() {
  printf("%d|%5.2f|%-4s|%llx|%c|%*u|%%\n", -static_cast<int>(thread()), 1.5F, "ab", 1ULL << 40, 'z',
         3, 7U);
}

__global__ void insist(unsigned limit) { assert(thread() < limit); }
__global__ void fill(int* out) { out[thread()] = 1; }
__global__ void move(const int* in, const int* from, int* out, const int* to) {
  out[to[thread()]] = in[from[thread()]];
}
__global__ void recurse(uint64_t* out, unsigned n) { *out = portable::fibonacci(n); }
__global__ void allocate(void** out) { *out = malloc(8); }

}  // extern "C"
