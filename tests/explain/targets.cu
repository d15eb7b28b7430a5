// Kernels that are the same program for each target, and not. Never run.
extern "C" __global__ void same(float* x) { x[threadIdx.x] = 1; }

extern "C" __global__ void differs(float* x) {
#if __CUDA_ARCH__ < 800 || __CUDA_ARCH__ == 900
  x[threadIdx.x] += 1;
#else
  x[threadIdx.x] = 1;
#endif
}
