// GEMM splits k in the workspace, if there is room. In the handle's own it relies on the zeros that
// the last call left, as a library's counters may.

#include "tests/contracts/reference/blas.h"

using namespace reference;

REFERENCE_EXPORT cublasLtMatmulDescCreate(void** descriptor, int compute_type, int scale_type);
REFERENCE_EXPORT cublasLtMatmulDescSetAttribute(void* descriptor, int name, const void* value,
                                                size_t size_bytes);
REFERENCE_EXPORT cublasLtMatmulDescDestroy(void* descriptor);

namespace {

constexpr size_t kOwnBytes = 4096;
constexpr int64_t kLeastSplit = 6;

enum class Breach : int {
  kNone,
  kFillsAnInput,
  kStoresInAnInput,
  kTrustsTheWorkspace,
  // These keep to the contract, in unusual ways.
  kPlans,
  kNotesTheTime,
  kUploads,
  kUsesOtherMemory,
  kUsesOtherStream
};

struct Handle {
  void* stream = nullptr;
  int pointer_mode = CUBLAS_POINTER_MODE_HOST;
  int atomics_mode = CUBLAS_ATOMICS_NOT_ALLOWED;
  void* own = allocate(kOwnBytes);
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  Breach breach = Breach::kNone;
  void* other = nullptr;  // Memory or a stream.
};

struct Matrix {
  const void* start;
  int type;
  int64_t leading;
  int64_t stride = 0;
};

int gemm(Handle* handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k, const void* alpha,
         Matrix a, Matrix b, const void* beta, Matrix c, int64_t batch, Type scalars,
         bool has_arrays = false) {
  if (m < 0 || n < 0 || k < 0 || c.leading < m) return kInvalid;
  if (m == 0 || n == 0) return kSuccess;
  const auto view = [&](const Matrix& matrix, int64_t rows, int64_t columns, int op) {
    if (op != CUBLAS_OP_N) std::swap(rows, columns);
    View stored{const_cast<void*>(matrix.start),
                type_of(matrix.type),
                {1, batch, rows, columns},
                {0, matrix.stride, 1, matrix.leading}};
    if (has_arrays) stored.starts = static_cast<void* const*>(std::exchange(stored.start, nullptr));
    return transposed(stored, op != CUBLAS_OP_N);
  };
  const bool on_device = handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
  const View out = view(c, m, n, CUBLAS_OP_N);
  const size_t sums_bytes = out.count() * sizeof(float);
  const View first{const_cast<void*>(a.start)};
  if (handle->breach == Breach::kFillsAnInput) zero(first.start, sizeof(float), handle->stream);
  if (handle->breach == Breach::kStoresInAnInput) launch("map", Pointwise{first}, handle->stream);
  const View scratch{handle->workspace};
  if (handle->breach == Breach::kPlans) {
    for (const char* kernel : {"write_plan", "follow_plan"})
      launch(kernel, Plan{{out.start}, static_cast<float**>(scratch.start)}, handle->stream);
  }
  if (handle->breach == Breach::kNotesTheTime) launch("note_time", Plan{scratch}, handle->stream);
  if (handle->breach == Breach::kUploads) upload(scratch.start, &m, sizeof m, handle->stream);
  if (handle->breach == Breach::kUsesOtherMemory)
    launch("map", Pointwise{{handle->other}}, handle->stream);
  if (handle->breach == Breach::kUsesOtherStream) launch("map", Pointwise{scratch}, handle->other);
  void* sums = nullptr;
  if (handle->workspace != nullptr) {
    if (sums_bytes <= handle->workspace_bytes) sums = handle->workspace;
    if (sums != nullptr && handle->breach != Breach::kTrustsTheWorkspace)
      zero(sums, sums_bytes, handle->stream);
  } else if (k >= kLeastSplit && sums_bytes <= kOwnBytes) {
    sums = handle->own;
  }
  multiply({out, view(a, m, k, op_a), view(b, k, n, op_b), out, scalar(alpha, scalars, on_device),
            scalar(beta, scalars, on_device)},
           static_cast<float*>(sums), handle->stream);
  return kSuccess;
}

Type scalars_of(int compute_type) {
  return compute_type == CUBLAS_COMPUTE_16F   ? Type::kHalf
         : compute_type == CUBLAS_COMPUTE_64F ? Type::kDouble
                                              : Type::kFloat;
}

}  // namespace

// NVIDIA's cuBLAS also calls cuBLASLt, in ways that are not documented.
REFERENCE_EXPORT cublasCreate_v2(Handle** handle) {
  constexpr int kPrivateAttribute = 1000;
  void* descriptor = nullptr;
  cublasLtMatmulDescCreate(&descriptor, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulDescSetAttribute(descriptor, kPrivateAttribute, &kPrivateAttribute, sizeof(int));
  *handle = new Handle;
  return cublasLtMatmulDescDestroy(descriptor);
}

REFERENCE_EXPORT cublasDestroy_v2(Handle* handle) {
  delete handle;
  return kSuccess;
}

REFERENCE_EXPORT cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t size_bytes) {
  handle->workspace = workspace;
  handle->workspace_bytes = size_bytes;
  return kSuccess;
}

REFERENCE_EXPORT cublasSetStream_v2(Handle* handle, void* stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return kSuccess;
}

// Not NVIDIA's.
REFERENCE_EXPORT cublasBreachContract(Handle* handle, Breach breach, void* other) {
  handle->other = other;
  handle->breach = breach;
  return kSuccess;
}

#define REFERENCE_ACCESSOR(symbol, parameter, statement) \
  REFERENCE_EXPORT symbol(Handle* handle, parameter) {   \
    statement;                                           \
    return kSuccess;                                     \
  }
REFERENCE_ACCESSOR(cublasGetStream_v2, void** stream, *stream = handle->stream)
REFERENCE_ACCESSOR(cublasSetPointerMode_v2, int mode, handle->pointer_mode = mode)
REFERENCE_ACCESSOR(cublasGetPointerMode_v2, int* mode, *mode = handle->pointer_mode)
REFERENCE_ACCESSOR(cublasSetAtomicsMode, int mode, handle->atomics_mode = mode)
REFERENCE_ACCESSOR(cublasGetAtomicsMode, int* mode, *mode = handle->atomics_mode)

#define REFERENCE_SHAPE(Int) Handle *handle, int op_a, int op_b, Int m, Int n, Int k, void *alpha
#define REFERENCE_GEMM(...) gemm(handle, op_a, op_b, m, n, k, alpha, __VA_ARGS__)

#define REFERENCE_TYPED(plain, prefix, type, suffix, Int)                                          \
  REFERENCE_EXPORT plain##suffix(REFERENCE_SHAPE(Int), void* a, Int lda, void* b, Int ldb,         \
                                 void* beta, void* c, Int ldc) {                                   \
    return REFERENCE_GEMM({a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, 1, type_of(type)); \
  }                                                                                                \
  REFERENCE_EXPORT prefix##Batched##suffix(REFERENCE_SHAPE(Int), void* a, Int lda, void* b,        \
                                           Int ldb, void* beta, void* c, Int ldc, Int batch) {     \
    return REFERENCE_GEMM({a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, batch,             \
                          type_of(type), true);                                                    \
  }                                                                                                \
  REFERENCE_EXPORT prefix##StridedBatched##suffix(                                                 \
      REFERENCE_SHAPE(Int), void* a, Int lda, int64_t sa, void* b, Int ldb, int64_t sb,            \
      void* beta, void* c, Int ldc, int64_t sc, Int batch) {                                       \
    return REFERENCE_GEMM({a, type, lda, sa}, {b, type, ldb, sb}, beta, {c, type, ldc, sc}, batch, \
                          type_of(type));                                                          \
  }

#define REFERENCE_WIDTH(suffix, Int)                                                               \
  REFERENCE_TYPED(cublasSgemm_v2, cublasSgemm, CUDA_R_32F, suffix, Int)                            \
  REFERENCE_TYPED(cublasDgemm_v2, cublasDgemm, CUDA_R_64F, suffix, Int)                            \
  REFERENCE_TYPED(cublasHgemm, cublasHgemm, CUDA_R_16F, suffix, Int)                               \
  REFERENCE_EXPORT cublasSgemmEx##suffix(REFERENCE_SHAPE(Int), void* a, int ta, Int lda, void* b,  \
                                         int tb, Int ldb, void* beta, void* c, int tc, Int ldc) {  \
    return REFERENCE_GEMM({a, ta, lda}, {b, tb, ldb}, beta, {c, tc, ldc}, 1, Type::kFloat);        \
  }                                                                                                \
  REFERENCE_EXPORT cublasGemmEx##suffix(REFERENCE_SHAPE(Int), void* a, int ta, Int lda, void* b,   \
                                        int tb, Int ldb, void* beta, void* c, int tc, Int ldc,     \
                                        int compute, int) {                                        \
    return REFERENCE_GEMM({a, ta, lda}, {b, tb, ldb}, beta, {c, tc, ldc}, 1, scalars_of(compute)); \
  }                                                                                                \
  REFERENCE_EXPORT cublasGemmBatchedEx##suffix(REFERENCE_SHAPE(Int), void* a, int ta, Int lda,     \
                                               void* b, int tb, Int ldb, void* beta, void* c,      \
                                               int tc, Int ldc, Int batch, int compute, int) {     \
    return REFERENCE_GEMM({a, ta, lda}, {b, tb, ldb}, beta, {c, tc, ldc}, batch,                   \
                          scalars_of(compute), true);                                              \
  }                                                                                                \
  REFERENCE_EXPORT cublasGemmStridedBatchedEx##suffix(                                             \
      REFERENCE_SHAPE(Int), void* a, int ta, Int lda, int64_t sa, void* b, int tb, Int ldb,        \
      int64_t sb, void* beta, void* c, int tc, Int ldc, int64_t sc, Int batch, int compute, int) { \
    return REFERENCE_GEMM({a, ta, lda, sa}, {b, tb, ldb, sb}, beta, {c, tc, ldc, sc}, batch,       \
                          scalars_of(compute));                                                    \
  }

REFERENCE_WIDTH(, int)
REFERENCE_WIDTH(_64, int64_t)
