// Kernels for the analysis to summarise. Only the CPU device's executor runs them.
#include <cstdint>
#include <cstdio>

#define KERNEL extern "C" __global__ void

namespace {

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ int thread_count() { return gridDim.x * blockDim.x; }

constexpr int kTile = 4;

}  // namespace

struct Vector {
  int size;
  float* data;
};

__device__ float* hidden_pointer;
__constant__ float weights[4];

KERNEL scale(float* out, const float* __restrict__ in, int n) {
  const int i = thread_index();
  if (i < n) out[i] = 2 * in[i];
}

KERNEL scale_in_struct(Vector out, Vector in) {
  const unsigned i = thread_index();
  if (i >= out.size || i >= in.size) return;
  out.data[i] = weights[i % 4] * in.data[i];
}

KERNEL scale_vectors(float4* out, const float4* in, int n) {
  const int i = thread_index();
  if (i >= n / 4) return;
  const float4 v = in[i];
  out[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}

KERNEL scale_striding(float* out, const float* in, int n) {
  for (int i = thread_index(); i < n; i += thread_count()) out[i] = 2 * in[i];
}

KERNEL scale_striding_wide(float* out, const float* in, size_t n) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) {
    out[i] = 2 * in[i];
  }
}

KERNEL scale_rows(float* out, const float* in, int rows, int columns) {
  const int row = thread_index();
  if (row >= rows) return;
  for (int j = 0; j < columns; ++j) out[row * columns + j] = 2 * in[row * columns + j];
}

KERNEL scale_pitched(float* out, const float* in, int rows, int columns, int pitch) {
  const int column = thread_index();
  const int row = thread_row();
  if (row < rows && column < columns) out[row * pitch + column] = 2 * in[row * pitch + column];
}

KERNEL scale_volume(float* out, const float* in, int nx, int ny, int nz) {
  const int x = thread_index();
  const int y = thread_row();
  const int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < nx && y < ny && z < nz) out[(z * ny + y) * nx + x] = 2 * in[(z * ny + y) * nx + x];
}

KERNEL add_in_place(float* sum, const float* in, int n) {
  const int i = thread_index();
  if (i < n) sum[i] += in[i];
}

KERNEL add_bias(float* out, const float* in, const float* bias, int rows, int columns) {
  const int i = thread_index();
  if (i < rows * columns) out[i] = in[i] + bias[i % columns] + bias[i / columns];
}

KERNEL divide_by_constants(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n) out[i] = in[i / 10 + i % 3];
}

KERNEL reverse(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n) out[n - 1 - i] = in[i];
}

KERNEL stencil(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i > 0 && i < n - 1) out[i] = in[i - 1] + in[i + 1];
}

KERNEL stencil_clamped(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n) out[i] = in[max(i - 1, 0)] + in[i == n - 1 ? i : i + 1];
}

KERNEL fill_from(float* out, int first, int step) { out[first + thread_index() * step] = 1; }

KERNEL fill_odd(float* out, int n) {
  const int i = thread_index();
  if (i < n && i % 2 == 1) out[i] = 1;
}

KERNEL fill_triangle(float* out, int n) {
  const int i = thread_index();
  if (i >= n) return;
  for (int j = 0; j <= i; ++j) out[i * n + j] = 1;
}

KERNEL fill_backwards(float* out, int n) {
  for (int i = n - 1; i >= 0; --i) out[i] = i;
}

KERNEL fill_until_negative(float* out, const float* in, int n) {
  for (int i = 0; i < n; ++i) {
    if (in[i] < 0) break;
    out[i] = 1;
  }
}

KERNEL fill_either(float* out, float* other, int n, int which) {
  const int i = thread_index();
  float* target = which != 0 ? other : out;
  if (i < n && target != nullptr) target[i] = 1;
}

KERNEL copy_positive(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n && in[i] > 0) out[i] = in[i];
}

KERNEL transpose(float* out, const float* in, int rows, int columns) {
  const int column = thread_index();
  const int row = thread_row();
  if (row < rows && column < columns) out[column * rows + row] = in[row * columns + column];
}

KERNEL transpose_flat(float* out, const float* in, int rows, int columns) {
  const int i = thread_index();
  if (i < rows * columns) out[i % columns * rows + i / columns] = in[i];
}

KERNEL matmul(float* c, const float* a, const float* b, int m, int n, int k) {
  const int column = thread_index();
  const int row = thread_row();
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}

KERNEL matmul_flat(float* c, const float* a, const float* b, int m, int n, int k) {
  const int index = thread_index();
  if (index >= m * n) return;
  const int row = index / n;
  const int column = index % n;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}

KERNEL matmul_tiled(float* c, const float* a, const float* b, int m, int n, int k) {
  __shared__ float left[kTile][kTile];
  __shared__ float right[kTile][kTile];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int column = blockIdx.x * kTile + x;
  const int row = blockIdx.y * kTile + y;
  float sum = 0;
  for (int tile = 0; tile < (k + kTile - 1) / kTile; ++tile) {
    left[y][x] = row < m && tile * kTile + x < k ? a[row * k + tile * kTile + x] : 0;
    right[y][x] = column < n && tile * kTile + y < k ? b[(tile * kTile + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < kTile; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

KERNEL sum_matrix(float* out, const float* in, int rows, int columns) {
  float sum = 0;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) sum += in[i * columns + j];
  }
  out[thread_index()] = sum;
}

KERNEL sum_blocks(float* out, const float* in, int n) {
  __shared__ float partial[256];
  float sum = 0;
  for (int i = thread_index(); i < n; i += thread_count()) sum += in[i];
  partial[threadIdx.x] = sum;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

KERNEL sum_atomically(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n) atomicAdd(out, in[i]);
}

KERNEL softmax(float* out, const float* in, int rows, int columns) {
  const int row = thread_index();
  if (row >= rows) return;
  float sum = 0;
  for (int j = 0; j < columns; ++j) sum += expf(in[row * columns + j]);
  for (int j = 0; j < columns; ++j) out[row * columns + j] = expf(in[row * columns + j]) / sum;
}

KERNEL transcend(float* out, const float* in, int n) {
  const int i = thread_index();
  if (i < n) out[i] = sinf(in[i]) + tanhf(in[i]) + powf(in[i], 1.5F) + cos(double{in[i]});
}

KERNEL gather(float* out, const float* table, const int* index, int n) {
  const int i = thread_index();
  if (i < n) out[i] = table[index[i]];
}

KERNEL gather_rows(float* out, const float* table, const int* index, int n, int width) {
  const int i = thread_index();
  if (i < n * width) out[i] = table[index[i / width] * width + i % width];
}

KERNEL sum_segments(float* out, const float* in, const int* starts, int n) {
  const int i = thread_index();
  if (i >= n) return;
  float sum = 0;
  for (int j = starts[i]; j < starts[i + 1]; ++j) sum += in[j];
  out[i] = sum;
}

KERNEL scatter_add(float* out, const float* in, const int* index, int n) {
  const int i = thread_index();
  if (i < n) atomicAdd(&out[index[i]], in[i]);
}

KERNEL first_to_arrive(float* out) {
  __shared__ int arrivals;
  if (threadIdx.x == 0) arrivals = 0;
  __syncthreads();
  if (atomicAdd(&arrivals, 1) == 0) out[threadIdx.x] = 1;
}

KERNEL chase(float** pointers) { *pointers[thread_index()] = 1; }

KERNEL chase_hidden() { hidden_pointer[thread_index()] = 1; }

KERNEL offset_in_bytes(char* base, const int64_t* offsets) {
  *reinterpret_cast<float*>(base + offsets[thread_index()]) = 1;
}

KERNEL print(const float* in) { printf("%f\n", in[0]); }

KERNEL discard(float* out) { asm volatile("pmevent 1;" ::"l"(out)); }
