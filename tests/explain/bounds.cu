// Kernels whose bounds a few small launches would misjudge. Never run.

// Bounded, though every size below 1000 wraps.
extern "C" __global__ void tail(float* x, unsigned n) { x[n - 1000 + threadIdx.x] = 1; }

// Bounded, though equal sizes of 64 go far.
extern "C" __global__ void strided(char* out, const unsigned char* in, long a, long b, long c,
                                   long d, long e) {
  out[(threadIdx.x + 1) * a * b * c * d * e + (in[threadIdx.x] & 7)] = 1;
}

// The second store has no bound, though another through its pointer has.
extern "C" __global__ void hidden(char* out, const long* offsets, int a, int b) {
  out[offsets[0] & 7] = 1;
  if (a * b == 1000003) out[offsets[1]] = 2;
}

// No bound for one value of an argument.
extern "C" __global__ void chosen(char* out, const long* offsets, int mode) {
  const long offset = offsets[threadIdx.x];
  out[mode == 77 ? offset : offset & 7] = 1;
}
