// Contracts of cuBLAS's GEMM, C = alpha * op(A) * op(B) + beta * C, in its plain and batched forms.

#include <mutex>
#include <unordered_map>

#include "interceptor/contracts/call.h"
#include "interceptor/contracts/constants.h"
#include "interceptor/contracts/cublas_types.h"

namespace reprise::interceptor::contracts {
namespace {

// Each pointer of an array becomes a box of the footprint.
constexpr int64_t kMostPointers = 1024;

// What a handle has been given, and cuBLAS does not tell.
struct Given {
  const void* workspace = nullptr;
  size_t workspace_bytes = 0;
  const void* mantissa_bit_count = nullptr;
};

class Handles {
 public:
  static Handles& all() {
    static Handles& handles = *new Handles;
    return handles;
  }
  // Empty if we did not see it made, and so may not have seen what it was given.
  std::optional<Given> find(const void* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = given_.find(handle);
    return found == given_.end() ? std::nullopt : std::optional(found->second);
  }
  void add(const void* handle) {
    const std::lock_guard lock(mutex_);
    given_[handle] = {};
  }
  void remove(const void* handle) {
    const std::lock_guard lock(mutex_);
    given_.erase(handle);
  }
  void change(const void* handle, auto how) {
    const std::lock_guard lock(mutex_);
    if (const auto found = given_.find(handle); found != given_.end()) how(found->second);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, Given> given_;
};

void create(const Call&, void** handle) { Handles::all().add(*handle); }
void destroy(const Call&, void* handle) { Handles::all().remove(handle); }

void set_workspace(const Call&, void* handle, void* workspace, size_t size_bytes) {
  Handles::all().change(handle, [&](Given& given) {
    given.workspace = workspace;
    given.workspace_bytes = size_bytes;
  });
}

// It puts the handle back on the library's own workspace.
void set_stream(const Call& call, void* handle) { set_workspace(call, handle, nullptr, 0); }

void set_mantissa_bit_count(const Call&, void* handle, void* count) {
  Handles::all().change(handle, [&](Given& given) { given.mantissa_bit_count = count; });
}

// Of alpha and beta, for a cublasComputeType_t.
uint64_t scalar_bytes_of(int compute_type) {
  switch (compute_type) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return 2;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return 4;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return 8;
    default:
      return 0;
  }
}

struct Matrix {
  const void* start;  // Or the array of pointers.
  int type;
  int64_t leading;
  int64_t batch_stride = 0;
};

struct Gemm {
  void* handle;
  int transpose_a, transpose_b;
  int64_t m, n, k;
  const void *alpha, *beta;
  uint64_t scalar_bytes;
  Matrix a, b, c;
  int64_t batch = 1;
  bool has_arrays = false;
};

// Column-major, and `rows` by `columns` once it is transposed as asked.
void add_matrix(const Call& call, const Gemm& gemm, Contract& contract, std::string_view name,
                Use use, const Matrix& matrix, int transpose, int64_t rows, int64_t columns) {
  if (transpose != CUBLAS_OP_N) std::swap(rows, columns);
  contract.require(transpose >= CUBLAS_OP_N && transpose <= CUBLAS_OP_C && matrix.leading >= rows);
  const uint64_t bytes = element_bytes(matrix.type);
  if (!gemm.has_arrays) {
    return contract.add(name, use, matrix.start, bytes,
                        {{rows, 1}, {columns, matrix.leading}, {gemm.batch, matrix.batch_stride}});
  }
  contract.add(name, Use::kSteering, matrix.start, sizeof(void*), {{gemm.batch, 1}});
  contract.require(gemm.batch <= kMostPointers);
  if (!contract.exists()) return;
  void* stream = nullptr;
  std::vector<const void*> starts(gemm.batch);
  contract.require(call.ask("cublasGetStream_v2", gemm.handle, &stream) &&
                   call.read_pointers(stream, matrix.start, starts));
  for (const void* start : starts)
    contract.add(name, use, start, bytes, {{rows, 1}, {columns, matrix.leading}});
}

Contract describe(const Call& call, const Gemm& gemm) {
  const std::optional<Given> given = Handles::all().find(gemm.handle);
  int pointer_mode = 0;
  int atomics_mode = 0;
  if (!given || gemm.scalar_bytes == 0 ||
      !call.ask("cublasGetPointerMode_v2", gemm.handle, &pointer_mode) ||
      !call.ask("cublasGetAtomicsMode", gemm.handle, &atomics_mode)) {
    return Contract::none();
  }
  Contract contract;
  contract.deterministic = atomics_mode == CUBLAS_ATOMICS_NOT_ALLOWED;
  Use of_c = Use::kUpdated;
  if (pointer_mode == CUBLAS_POINTER_MODE_HOST) {
    of_c = blended_by(gemm.beta, gemm.scalar_bytes);
  } else {
    contract.add("alpha", Use::kRead, gemm.alpha, gemm.scalar_bytes);
    contract.add("beta", Use::kRead, gemm.beta, gemm.scalar_bytes);
  }
  add_matrix(call, gemm, contract, "A", Use::kRead, gemm.a, gemm.transpose_a, gemm.m, gemm.k);
  add_matrix(call, gemm, contract, "B", Use::kRead, gemm.b, gemm.transpose_b, gemm.k, gemm.n);
  add_matrix(call, gemm, contract, "C", of_c, gemm.c, CUBLAS_OP_N, gemm.m, gemm.n);
  contract.add_if_given("the workspace", Use::kScratch, given->workspace, given->workspace_bytes);
  contract.add_if_given("the mantissa's bit count", Use::kUpdated, given->mantissa_bit_count,
                        sizeof(int));
  return contract;
}

// `Int` is int, or int64_t in the forms that end in _64.

template <typename Int>
Contract gemm_ex(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                 Int k, const void* alpha, const void* a, int a_type, Int lda, const void* b,
                 int b_type, Int ldb, const void* beta, void* c, int c_type, Int ldc,
                 int compute_type) {
  return describe(
      call, {handle, transpose_a, transpose_b, m, n, k, alpha, beta, scalar_bytes_of(compute_type),
             Matrix{a, a_type, lda}, Matrix{b, b_type, ldb}, Matrix{c, c_type, ldc}});
}

template <typename Int>
Contract sgemm_ex(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                  Int k, const void* alpha, const void* a, int a_type, Int lda, const void* b,
                  int b_type, Int ldb, const void* beta, void* c, int c_type, Int ldc) {
  return gemm_ex(call, handle, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, b, b_type,
                 ldb, beta, c, c_type, ldc, CUBLAS_COMPUTE_32F);
}

template <typename Int>
Contract strided_ex(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                    Int k, const void* alpha, const void* a, int a_type, Int lda, int64_t a_stride,
                    const void* b, int b_type, Int ldb, int64_t b_stride, const void* beta, void* c,
                    int c_type, Int ldc, int64_t c_stride, Int batch, int compute_type) {
  return describe(
      call, {handle, transpose_a, transpose_b, m, n, k, alpha, beta, scalar_bytes_of(compute_type),
             Matrix{a, a_type, lda, a_stride}, Matrix{b, b_type, ldb, b_stride},
             Matrix{c, c_type, ldc, c_stride}, batch});
}

template <typename Int>
Contract batched_ex(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                    Int k, const void* alpha, const void* a, int a_type, Int lda, const void* b,
                    int b_type, Int ldb, const void* beta, void* c, int c_type, Int ldc, Int batch,
                    int compute_type) {
  return describe(
      call, {handle, transpose_a, transpose_b, m, n, k, alpha, beta, scalar_bytes_of(compute_type),
             Matrix{a, a_type, lda}, Matrix{b, b_type, ldb}, Matrix{c, c_type, ldc}, batch, true});
}

constexpr int compute_type_of(int type) {
  return type == CUDA_R_16F   ? CUBLAS_COMPUTE_16F
         : type == CUDA_R_32F ? CUBLAS_COMPUTE_32F
                              : CUBLAS_COMPUTE_64F;
}

template <int kType, typename Int>
Contract gemm(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n, Int k,
              const void* alpha, const void* a, Int lda, const void* b, Int ldb, const void* beta,
              void* c, Int ldc) {
  return gemm_ex(call, handle, transpose_a, transpose_b, m, n, k, alpha, a, kType, lda, b, kType,
                 ldb, beta, c, kType, ldc, compute_type_of(kType));
}

template <int kType, typename Int>
Contract strided(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                 Int k, const void* alpha, const void* a, Int lda, int64_t a_stride, const void* b,
                 Int ldb, int64_t b_stride, const void* beta, void* c, Int ldc, int64_t c_stride,
                 Int batch) {
  return strided_ex(call, handle, transpose_a, transpose_b, m, n, k, alpha, a, kType, lda, a_stride,
                    b, kType, ldb, b_stride, beta, c, kType, ldc, c_stride, batch,
                    compute_type_of(kType));
}

template <int kType, typename Int>
Contract batched(const Call& call, void* handle, int transpose_a, int transpose_b, Int m, Int n,
                 Int k, const void* alpha, const void* a, Int lda, const void* b, Int ldb,
                 const void* beta, void* c, Int ldc, Int batch) {
  return batched_ex(call, handle, transpose_a, transpose_b, m, n, k, alpha, a, kType, lda, b, kType,
                    ldb, beta, c, kType, ldc, batch, compute_type_of(kType));
}

}  // namespace

REPRISE_ON(cublasCreate_v2, noted<create>)
REPRISE_ON(cublasDestroy_v2, noted_before<destroy>)
REPRISE_ON(cublasSetStream_v2, noted<set_stream>)
REPRISE_ON(cublasSetWorkspace_v2, noted<set_workspace>)
REPRISE_ON(cublasSetFixedPointEmulationMantissaBitCountPointer, noted<set_mantissa_bit_count>)

#define REPRISE_BOTH_WIDTHS(symbol, form, ...)                             \
  REPRISE_ON(symbol, under_contract<form<__VA_ARGS__ __VA_OPT__(, ) int>>) \
  REPRISE_ON(symbol##_64, under_contract<form<__VA_ARGS__ __VA_OPT__(, ) int64_t>>)

REPRISE_BOTH_WIDTHS(cublasSgemm_v2, gemm, CUDA_R_32F)
REPRISE_BOTH_WIDTHS(cublasDgemm_v2, gemm, CUDA_R_64F)
REPRISE_BOTH_WIDTHS(cublasHgemm, gemm, CUDA_R_16F)
REPRISE_BOTH_WIDTHS(cublasSgemmEx, sgemm_ex)
REPRISE_BOTH_WIDTHS(cublasGemmEx, gemm_ex)
REPRISE_BOTH_WIDTHS(cublasSgemmStridedBatched, strided, CUDA_R_32F)
REPRISE_BOTH_WIDTHS(cublasDgemmStridedBatched, strided, CUDA_R_64F)
REPRISE_BOTH_WIDTHS(cublasHgemmStridedBatched, strided, CUDA_R_16F)
REPRISE_BOTH_WIDTHS(cublasGemmStridedBatchedEx, strided_ex)
REPRISE_BOTH_WIDTHS(cublasSgemmBatched, batched, CUDA_R_32F)
REPRISE_BOTH_WIDTHS(cublasDgemmBatched, batched, CUDA_R_64F)
REPRISE_BOTH_WIDTHS(cublasHgemmBatched, batched, CUDA_R_16F)
REPRISE_BOTH_WIDTHS(cublasGemmBatchedEx, batched_ex)

#define REPRISE_TIMED_FLOATS(name) \
  REPRISE_ON(cublasS##name, only_timed) REPRISE_ON(cublasD##name, only_timed)

REPRISE_TIMED_FLOATS(gemv_v2)
REPRISE_TIMED_FLOATS(ger_v2)
REPRISE_TIMED_FLOATS(geam)
REPRISE_TIMED_FLOATS(syrk_v2)
REPRISE_TIMED_FLOATS(trsm_v2)
REPRISE_TIMED_FLOATS(axpy_v2)
REPRISE_TIMED_FLOATS(scal_v2)
REPRISE_TIMED_FLOATS(dot_v2)
REPRISE_TIMED_FLOATS(nrm2_v2)

}  // namespace reprise::interceptor::contracts
