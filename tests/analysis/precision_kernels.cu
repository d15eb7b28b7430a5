// Kernels at the edge of what the analysis can show. Most are idempotent when `m` is 0, and
// narrowly miss when it is not. They are built both with and without optimisation.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cassert>
#include <cstdint>
#include <cstdio>

#define KERNEL(name) \
  extern "C" __global__ void name(float* out, float* in, int* index, int n, int m, float beta)

namespace {

constexpr int kBlock = 32;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct View {
  int size;
  float* data;

  __device__ __noinline__ float& at(int i) const { return data[i]; }
};

__device__ __noinline__ void put(View view, int i, float value) {
  if (i < view.size) view.data[i] = value;
}
__device__ __noinline__ View tail_of(View view, int first) {
  return {view.size - first, view.data + first};
}
__device__ __noinline__ void locate(float* base, int i, float** place) { *place = base + i; }
__device__ __noinline__ int depth_of(int i) {
  return i < 2 ? i : depth_of(i - 1) + depth_of(i - 2);
}

}  // namespace

__device__ float table[64];
__constant__ int offsets[4] = {3, 2, 1, 0};

// Guards.

KERNEL(blend) {
  const int i = thread_index();
  if (i < n) out[i] = beta == 0 ? in[i] : in[i] + beta * out[i];
}

KERNEL(blend_if_positive) {
  const int i = thread_index();
  if (i >= n) return;
  float value = in[i];
  if (!(beta <= 0.5F)) value += out[i];
  out[i] = value;
}

KERNEL(blend_unless_tiny) {
  const int i = thread_index();
  if (i < n) out[i] = fabsf(beta) < 1e-6F ? in[i] : beta * out[i];
}

KERNEL(test_two_signs) {
  const int x = threadIdx.x - 1;
  const int y = blockIdx.x - 1 + m;
  if (x >= 0 && y >= 0) out[64 + y * 32 + x] = out[96 + x] + 1;
}

KERNEL(last_thread_writes) {
  const int i = thread_index();
  if (i == n - 1 - m) out[i] = i > 0 ? out[n - 2] + 1 : 0;
}

KERNEL(first_lane_writes) {
  unsigned lane = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  if (lane == m) out[thread_index()] = out[thread_index() / 32 * 32 + 1] + 1;
}

KERNEL(by_case) {
  const int i = thread_index();
  if (i >= n) return;
  switch (m) {
    case 0:
      out[i] = in[i];
      break;
    case 1:
      out[i] += 1;
      break;
    case 2:
      out[i] = in[n - 1 - i];
      break;
    case 3:
      in[i] = 1;
      break;
    case 4:
      in[0] = out[i];
      break;
    default:
      break;
  }
}

// Index arithmetic.

KERNEL(interleave) {
  const int i = thread_index();
  if (i < n) out[2 * i] = out[2 * i + 1 + m] + 1;
}

KERNEL(multiply_24) {
  const int i = __mul24(blockIdx.x, blockDim.x) + threadIdx.x;
  if (i < n) out[i] = out[n - m + i] + 1;
}

KERNEL(divide_wide) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[i] = out[n - m + i / 3 + i % 7] + 1;
}

KERNEL(divide_wide_by_argument) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t width = int64_t{n} * n - 1361;
  out[i % width * width + i / width] = out[64 - m + i] + 1;
}

KERNEL(broadcast_warp_number) {
  const int warp = __shfl_sync(~0U, thread_index() / 32, 0);
  out[warp * 32 + threadIdx.x % 32] = out[64 - m + warp] + 1;
}

KERNEL(wrap_around) {
  const unsigned i = thread_index();
  if (i < n) out[i] = out[0xfffffff0U + i + (n + 16 - m)] + 1;
}

// Pointers.

KERNEL(select_source) {
  const int i = thread_index();
  const float* from = i < n - m ? in : out;
  if (i < n) out[i] = from[i] + 1;
}

KERNEL(select_by_data) {
  const int i = thread_index();
  if (i < n) out[i] = (index[i] > 1 ? in : out + n - m)[i] + 1;
}

KERNEL(optional_pointer) {
  const int i = thread_index();
  const float* extra = m != 0 ? out + i : nullptr;
  if (i >= n) return;
  float value = in[i];
  __syncwarp(__activemask());
  if (extra != nullptr) value += *extra;
  out[i] = value;
}

KERNEL(index_an_array_of_pointers) {
  float* const targets[] = {in, out + 64 - m, out + 256, in + 256};
  targets[blockIdx.x][threadIdx.x] = out[63] + 1;
}

struct Lists {
  float* lists[3];
  int sizes[2];
  float beta;
};

// Its argument has the same bytes as those of the others.
extern "C" __global__ void index_a_struct(const __grid_constant__ Lists all) {
  if (threadIdx.x < all.sizes[blockIdx.x])
    all.lists[1 - blockIdx.x][threadIdx.x] = all.lists[0][0] + 1;
}

KERNEL(swap_pointers) {
  float* from = out + 64 - m;
  float* other = in;
  float sum = 0;
  for (int j = 0; j < n; ++j) {
    sum += from[threadIdx.x];
    float* const was = from;
    from = other;
    other = was;
  }
  out[thread_index()] = sum;
}

KERNEL(call_with_struct) {
  const int i = thread_index();
  if (i < n) put(tail_of({2 * n, out}, n - m), i, out[i] + 1);
}

KERNEL(call_with_reference) {
  const int i = thread_index();
  const View view{n, out};
  float* place = nullptr;
  locate(out, n - m + i, &place);
  if (i < n) *place = view.at(i) + 1;
}

// Reading back.

KERNEL(accumulate) {
  const int i = thread_index();
  if (i >= n) return;
  if (i >= m) out[i] = 0;
  for (int j = 0; j < n; ++j) out[i] += in[j];
}

KERNEL(normalize_rows) {
  const int row = thread_index();
  if (row >= 5) return;
  float sum = 0;
  for (int j = 0; j < n - m; ++j) {
    out[row * n + j] = in[row * n + j] + 1;
    sum += out[row * n + j];
  }
  for (int j = 0; j < n; ++j) out[row * n + j] /= sum;
}

KERNEL(normalize_striding) {
  float* row = out + blockIdx.x * n;
  float sum = 1;
  for (int j = threadIdx.x + m; j < n; j += blockDim.x) {
    row[j] = in[j] + 1;
    sum += in[j];
  }
  for (int j = threadIdx.x; j < n; j += blockDim.x) row[j] /= sum;
}

KERNEL(recur) {
  float* row = out + thread_index() * (n + 1);
  if (m == 0) row[0] = 1;
  for (int j = 1; j <= n; ++j) {
    in[thread_index()] = j;
    row[j] = row[j - 1] + 1;
  }
  row[0] = 2;
}

KERNEL(read_neighbour) {
  const int i = thread_index();
  out[i] = i;
  in[i] = 0;
  in[i] += out[i ^ m];
}

KERNEL(write_if_data_says) {
  for (int j = 0; j < n; ++j) {
    if (m == 0 || index[j] > 0) out[thread_index() * n + j] = j;
  }
  in[thread_index()] = out[thread_index() * n];
  out[thread_index() * n] = -1;
}

KERNEL(read_across_barrier) {
  out[thread_index()] = threadIdx.x;
  if (m != 1) __syncthreads();
  const int block = m == 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  in[thread_index()] = out[block * blockDim.x + blockDim.x - 1 - threadIdx.x];
}

KERNEL(read_row_across_barrier) {
  float* row = out + blockIdx.x * n;
  for (int j = threadIdx.x; j < n - m; j += blockDim.x) row[j] = j;
  __syncthreads();
  float sum = 0;
  for (int j = 0; j < n; ++j) sum += row[j];
  in[thread_index()] = sum;
  __syncthreads();
  if (threadIdx.x == 0) row[n - 1] = -1;
}

KERNEL(broadcast_through_global) {
  if (threadIdx.x == 0 && m == 0) out[blockIdx.x] = n;
  __syncthreads();
  in[thread_index()] = out[blockIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = 0;
}

// Variables.

KERNEL(fill_table) {
  const int i = thread_index();
  if (i < 32) table[i] = table[32 - m + i] + offsets[i % 4];
}

KERNEL(look_up_table) {
  const int i = thread_index();
  if (i < n) (m == 0 ? out : table)[i] = table[index[i]] + in[offsets[i % 4]];
}

// Shared memory that steers writes.

KERNEL(broadcast_index) {
  __shared__ int row;
  if (threadIdx.x == 0) row = index[blockIdx.x] + 5 * blockIdx.x;
  if (m == 0) __syncthreads();
  out[row * blockDim.x + threadIdx.x] = 1;
}

KERNEL(stage_indices) {
  __shared__ int staged[2 * kBlock];
  staged[threadIdx.x] = index[thread_index()];
  __syncthreads();
  if (staged[blockDim.x - 1 - threadIdx.x + m] > 1) out[thread_index()] = 1;
}

KERNEL(last_writer_wins) {
  __shared__ int winner;
  winner = threadIdx.x;
  __syncthreads();
  out[blockIdx.x * blockDim.x + winner] = 1;
}

// Loops that are not counted.

KERNEL(bisect) {
  int low = 0;
  int high = n + m;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (out[middle] < in[thread_index()]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  out[n + thread_index()] = low;
}

KERNEL(bisect_inclusive) {
  int low = 0;
  int high = n + m - 1;
  while (low <= high) {
    const int middle = low + (high - low) / 2;
    if (out[middle] == in[thread_index()]) break;
    if (out[middle] < in[thread_index()]) {
      low = middle + 1;
    } else {
      high = middle - 1;
    }
  }
  out[n + thread_index()] = low;
}

KERNEL(search_by_powers_of_two) {
  const unsigned size = n + m;
  unsigned count = 0;
  for (unsigned step = 1U << (32 - __clz(size - 1)); step > 0; step /= 2) {
    const unsigned next = min(count + step, size);
    if (out[next - 1] <= in[thread_index()]) count = next;
  }
  out[n + thread_index()] = count;
}

// Every other thread finds nothing. The miss tests for the wrong number, and so reads row[-1].
template <int kTested>
__device__ void read_first_match(float* out, const float* in, int n) {
  const float* row = out + 2 * kBlock;
  const float wanted = threadIdx.x % 2 == 0 ? in[thread_index()] : -1;
  int found = -1;
#pragma unroll 1
  for (int j = 0; j < n; ++j) {
    if (in[j] == wanted) {
      found = j;
      break;
    }
  }
  if (found == kTested) found = n - 1;
  out[thread_index()] = row[found] + 1;
}
KERNEL(first_match_or_last) { read_first_match<-1>(out, in, n); }
KERNEL(first_match_or_sentinel) { read_first_match<0>(out, in, n); }

KERNEL(write_levels) {
  unsigned width = blockDim.x;
  for (int level = 0; level < n; ++level) {
    if (threadIdx.x >= width) continue;
    out[width + threadIdx.x] = out[64 - m] + 1;
    width /= 2;
  }
}

KERNEL(halve) {
  float sum = 0;
  for (int step = n - 1 + m; step > 0; step /= 2) sum += out[step];
  out[n + thread_index()] = sum;
}

KERNEL(double_up) {
  float sum = 0;
  for (int step = 1; step < n + m; step *= 2) sum += out[step];
  out[n + thread_index()] = sum;
}

KERNEL(turn_at_edge) {
  int at = 0;
  int step = 1;
  float sum = 0;
#pragma unroll 1
  for (int j = 0; j < n; ++j) {
    at += step;
    if (at == n - m) {
      at -= 2 * step;
      step = -step;
    }
    sum += out[at];
  }
  out[n + thread_index()] = sum;
}

KERNEL(fetch_ahead) {
  int fetched = 0;
  int row = 0;
  float sum = 0;
#pragma unroll 1
  for (int used = 0; used < n; ++used) {
#pragma unroll 1
    for (; fetched <= used + 3; ++fetched, row += 2) {
      if (fetched < n + m) sum += out[row];
    }
    in[thread_index()] = sum;
  }
  out[2 * n - 1 + thread_index()] = sum;
}

KERNEL(compact) {
  float* to = out;
  for (int j = 0; j < n; ++j) {
    if (index[j] > 0) *to++ = out[n - m] + j;
  }
}

KERNEL(mark_greatest) {
  int best = 0;
  for (int j = 1; j < n; ++j) {
    if (in[j] > in[best]) best = j;
  }
  out[best] = out[m == 0 ? n : best] + 1;
}

// Gathers and scatters.

KERNEL(gather_in_pitched_rows) {
  const size_t pitch_bytes = n * sizeof(float);
  const char* rows = reinterpret_cast<char*>(m == 0 ? in : out);
  out[thread_index()] = reinterpret_cast<const float*>(
                            rows + blockIdx.x * (pitch_bytes + m * n * 4))[index[threadIdx.x]] +
                        1;
}

KERNEL(checked_gather) {
  const int at = index[thread_index()];
  if (at >= 0 && at < n + m) out[n + thread_index()] = out[at];
}

KERNEL(scatter) { out[index[thread_index()]] = (m == 0 ? in : out)[0] + 1; }

KERNEL(through_local_array) {
  int places[8];
  for (int j = 0; j < 8; ++j) places[j] = index[j];
  out[places[n % 8]] = 1;
}

KERNEL(clock_through_local_array) {
  int places[8];
  for (int j = 0; j < 8; ++j) places[j] = static_cast<int>(clock()) & 3;
  out[places[n % 8]] = 1;
}

// Other instructions.

KERNEL(copy_asynchronously) {
  __shared__ float4 staged[kBlock];
  const float4* from = reinterpret_cast<float4*>(out) + 64 - m + thread_index();
  const unsigned to = __cvta_generic_to_shared(&staged[threadIdx.x]);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(thread_index() < n ? 16 : 0)
               : "memory");
  __pipeline_commit();
  __pipeline_wait_prior(0);
  reinterpret_cast<float4*>(out)[thread_index()] = staged[threadIdx.x];
}

KERNEL(checked) {
  const int i = thread_index();
  assert(n > 0);
  if (beta > 9) __trap();
  if (i < n) out[i] = out[n - m + i] + 1;
}

KERNEL(time_stamp) { out[thread_index()] = clock64(); }

KERNEL(place_by_clock) { out[clock() & 63] = 1; }

KERNEL(vote_on_data) {
  if (index[thread_index()] == 0) return;
  out[__popc(__ballot_sync(~0U, 1))] = 1;
}

KERNEL(vote_on_clock) {
  if ((clock() & 1) != 0) return;
  out[__popc(__ballot_sync(~0U, 1))] = 1;
}

KERNEL(multiply_tiles) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0);
  load_matrix_sync(a, reinterpret_cast<half*>(in), n);
  load_matrix_sync(b, reinterpret_cast<half*>(index), n);
  if (beta != 0) load_matrix_sync(c, out, n, mem_row_major);
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, n, mem_row_major);
}

KERNEL(load_matrix) {
  __shared__ float4 rows[kBlock];
  rows[threadIdx.x] = reinterpret_cast<float4*>(out)[64 - m + threadIdx.x];
  __syncthreads();
  unsigned part = 0;
  const unsigned from = __cvta_generic_to_shared(&rows[threadIdx.x]);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(part)
               : "r"(from)
               : "memory");
  out[threadIdx.x] = part;
}

KERNEL(recurse) { out[depth_of(n)] = 1; }

KERNEL(report) { printf("%f\n", in[0]); }
