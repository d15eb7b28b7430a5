// Writes the byte whose number tells what it was compiled for: 90 for compute_90, 91 for
// compute_90a.
extern "C" __global__ void mark([[maybe_unused]] char* bytes) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  bytes[91] = 1;
#elif defined(__CUDA_ARCH__)
  bytes[__CUDA_ARCH__ / 10] = 1;
#endif
}
