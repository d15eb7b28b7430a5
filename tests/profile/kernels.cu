// Kernels whose floating-point operations can be counted by hand.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in, int n)

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(guarded) {
  if (thread() < n) out[thread()] = in[thread()] * 2 + in[n + thread()];
}

KERNEL(strided) {
  for (int i = thread(); i < n; i += gridDim.x * blockDim.x) out[i] = in[i] + 1;
}

KERNEL(triangle) {
  float sum = 0;
  for (int row = 0; row < n; ++row) {
    for (int column = 0; column <= row; ++column) sum = fmaf(in[row], in[column], sum);
  }
  out[thread()] = sum;
}

KERNEL(positive) {
  if (in[thread()] > 0) out[thread()] = in[n] * in[thread()];
}

KERNEL(integers) { reinterpret_cast<int*>(out)[thread()] = n * thread(); }

KERNEL(converging) {
  float value = in[thread()];
  while (value > 1) value *= in[0];
  out[thread()] = value;
}

KERNEL(tiles) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, reinterpret_cast<const half*>(in), n);
  load_matrix_sync(b, reinterpret_cast<const half*>(in), n);
  load_matrix_sync(c, out, n, mem_row_major);
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, n, mem_row_major);
}
