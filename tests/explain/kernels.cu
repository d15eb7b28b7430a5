// Kernels for `reprise analyze` to explain. Never run.
struct Matrix {
  int rows;
  int columns;
  float* data;
};

#define INDEX static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x)

__device__ int counter;

namespace shapes {
template <typename T>
__global__ void copy(T* dst, /* kept, as it is */
                     const T* __restrict__ src, int n) {
  if (INDEX < n) dst[INDEX] = src[INDEX];
}
template __global__ void copy(float*, const float*, int);
}  // namespace shapes

__global__ void fill(float* out, int n) {
  if (INDEX < n) out[INDEX] = 1;
}

__global__ void saxpy(float* y, const float* x, float a, int n) {
  if (INDEX < n) y[INDEX] += a * x[INDEX];
}

__global__ void blend(float* y, const float* x, float beta, int n) {
  if (INDEX >= n) return;
  float sum = x[INDEX];
  if (beta != 0) sum += beta * y[INDEX];
  y[INDEX] = sum;
}

__global__ void maybe_accumulate(float* y, const float* x, bool accumulate, int n) {
  if (INDEX < n) y[INDEX] = x[INDEX] + (accumulate ? y[INDEX] : 0);
}

__global__ void striding(double* out, const float* in, int n) {
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) out[i] = in[i];
}

__global__ void unguarded(float* out, const float* in) { out[INDEX] = in[INDEX]; }

// A negative `n` is a large one here, and the condition must say so unless it is unsigned.
template <typename Size>
__global__ void wide(char* out, const char* in, Size n) {
  if (threadIdx.x < n) out[threadIdx.x] = in[threadIdx.x];
}
template __global__ void wide(char*, const char*, int);
template __global__ void wide(char*, const char*, size_t);

__global__ void spread(float* out, const float* in, int step, int n) {
  if (INDEX < n) out[INDEX * step] = in[INDEX];
}

__global__ void shift(float* a, int by, int n) {
  if (INDEX < n) a[INDEX + by] = a[INDEX];
}

__global__ void duplicate(float* a, int n) {
  if (INDEX < n) a[n + INDEX] = a[INDEX];
}

__global__ void row_sums(float* out, Matrix m) {
  if (INDEX >= m.rows) return;
  float sum = 0;
  for (int j = 0; j < m.columns; ++j) sum += m.data[INDEX * m.columns + j];
  out[INDEX] = sum;
}

__global__ void gather(float* out, const float* table, const int* index, int n) {
  if (INDEX < n) out[INDEX] = table[index[INDEX]];
}

__global__ void count() { atomicAdd(&counter, 1); }

__global__ void chase(float** pointers) { *pointers[INDEX] = 1; }

__global__ void displace(char* base, const long* offsets, int mode) {
  if (mode == 12345) base[offsets[INDEX]] = 1;
}
