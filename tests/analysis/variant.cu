// Does nothing as compute_90, and works in place as sm_90a.
extern "C" __global__ void variant([[maybe_unused]] float* values) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  values[threadIdx.x] += 1;
#endif
}
