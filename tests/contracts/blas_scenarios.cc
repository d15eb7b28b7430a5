#include <vector>

#include "tests/contracts/rig.h"

namespace reprise::contract_tests {
namespace {

int64_t bytes_of(int type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_16F ? 2 : 4; }

// Zero or a half, in the low bytes, with others above them that are not zero.
uint64_t scalar_bits(int type, bool is_zero) {
  if (type == CUDA_R_64F) return is_zero ? 0 : 0x3fe0'0000'0000'0000;
  if (type == CUDA_R_32F) return is_zero ? 0x7777'7777'0000'0000 : 0x3f00'0000;
  return is_zero ? 0x7777'7777'7777'0000 : 0x3800;
}

// A batch of `outer` runs of `inner` elements.
struct Matrix {
  Matrix(Dice& dice, int element_type, int64_t inner, int64_t outer, int64_t batch, bool is_input)
      : type(element_type), leading(inner + dice.pick({0, 0, 1, 5})) {
    stride = leading * outer + dice.pick({0, 0, 3});
    if (is_input && dice.percent(20)) stride = 0;
    // Side by side, as the heads of an attention layer are.
    if (dice.percent(20)) {
      stride = inner;
      leading = inner * batch + dice.pick({0, 2});
    }
    one_bytes = ((outer - 1) * leading + inner) * bytes_of(type);
    all_bytes = one_bytes + (batch - 1) * stride * bytes_of(type);
  }

  int type;
  int64_t leading, stride, one_bytes, all_bytes;
  void* start = nullptr;
};

enum class Form { kPlain, kStrided, kArrays };

struct Gemm {
  Form form;
  int op_a, op_b;
  int64_t m, n, k, batch;
  int scalar_type;
  const void *alpha, *beta;
};

template <typename Int>
void call_gemm(Rig& rig, Dice& dice, void* handle, const Gemm& g, const Matrix& a, const Matrix& b,
               const Matrix& c) {
  const auto call = [&](const std::string& symbol, auto... rest) {
    rig.call(symbol + (sizeof(Int) == 8 ? "_64" : ""), handle, g.op_a, g.op_b, Int(g.m), Int(g.n),
             Int(g.k), g.alpha, rest...);
  };
  const Int lda = a.leading, ldb = b.leading, ldc = c.leading, batch = g.batch;
  const int compute = g.scalar_type == CUDA_R_64F   ? CUBLAS_COMPUTE_64F
                      : g.scalar_type == CUDA_R_16F ? CUBLAS_COMPUTE_16F
                                                    : CUBLAS_COMPUTE_32F;
  if (a.type == g.scalar_type && dice.percent(70)) {
    const std::string name = a.type == CUDA_R_64F   ? "cublasDgemm"
                             : a.type == CUDA_R_32F ? "cublasSgemm"
                                                    : "cublasHgemm";
    if (g.form == Form::kStrided) {
      return call(name + "StridedBatched", a.start, lda, a.stride, b.start, ldb, b.stride, g.beta,
                  c.start, ldc, c.stride, batch);
    }
    if (g.form == Form::kArrays)
      return call(name + "Batched", a.start, lda, b.start, ldb, g.beta, c.start, ldc, batch);
    return call(a.type == CUDA_R_16F ? name : name + "_v2", a.start, lda, b.start, ldb, g.beta,
                c.start, ldc);
  }
  if (g.form == Form::kStrided) {
    return call("cublasGemmStridedBatchedEx", a.start, a.type, lda, a.stride, b.start, b.type, ldb,
                b.stride, g.beta, c.start, c.type, ldc, c.stride, batch, compute, -1);
  }
  const auto call_ex = [&](const char* symbol, auto... rest) {
    call(symbol, a.start, a.type, lda, b.start, b.type, ldb, g.beta, c.start, c.type, ldc, rest...);
  };
  if (g.form == Form::kArrays) return call_ex("cublasGemmBatchedEx", batch, compute, -1);
  if (g.scalar_type == CUDA_R_32F && dice.percent(50)) return call_ex("cublasSgemmEx");
  call_ex("cublasGemmEx", compute, -1);
}

// Of cuBLASLt.
class Descriptor {
 public:
  Descriptor(Rig& rig, std::string kind, auto... arguments) : rig_(rig), kind_(std::move(kind)) {
    rig.call(kind_ + "Create", &handle, arguments...);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { rig_.call(kind_ + "Destroy", handle); }

  template <typename T>
  void set(int name, T value) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some attributes are pointers.
    rig_.call(kind_ + "SetAttribute", handle, name, &value, sizeof value);
  }

  void* handle = nullptr;

 private:
  Rig& rig_;
  std::string kind_;
};

struct LtMatrix {
  LtMatrix(Rig& rig, Dice& dice, int type, int64_t rows, int64_t columns, int64_t batch,
           bool by_rows, bool is_input)
      : matrix(dice, type, by_rows ? columns : rows, by_rows ? rows : columns, batch, is_input),
        layout(rig, "cublasLtMatrixLayout", type, rows, columns, matrix.leading),
        start(rig.buffer(matrix.all_bytes)) {
    layout.set<int>(CUBLASLT_MATRIX_LAYOUT_ORDER,
                    by_rows ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL);
    layout.set<int>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    layout.set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.stride);
  }

  Matrix matrix;
  Descriptor layout;
  void* start;
};

void set_epilogue(Rig& rig, Dice& dice, const Descriptor& matmul, int type, int64_t m, int64_t n,
                  int64_t batch) {
  const int epilogue = dice.pick<int>(
      {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_AUX, CUBLASLT_EPILOGUE_BIAS,
       CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_RELU_AUX_BIAS, CUBLASLT_EPILOGUE_DRELU,
       CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_AUX,
       CUBLASLT_EPILOGUE_GELU_BIAS, CUBLASLT_EPILOGUE_GELU_AUX_BIAS, CUBLASLT_EPILOGUE_DGELU,
       CUBLASLT_EPILOGUE_DGELU_BGRAD, CUBLASLT_EPILOGUE_BGRADA, CUBLASLT_EPILOGUE_BGRADB});
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  const auto seeded_type = [&](int name) {
    if (dice.percent(60)) return type;
    const int own = dice.pick<int>({CUDA_R_16F, CUDA_R_32F});
    matmul.set(name, own);
    return own;
  };
  // The pointers are set even where the epilogue has no use for them.
  const int64_t length = epilogue == CUBLASLT_EPILOGUE_BGRADB ? n : m;
  const int64_t bias_stride = length + dice.between(0, 2);
  const int64_t bias_bytes = bytes_of(seeded_type(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE));
  matmul.set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, bias_stride);
  matmul.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
             rig.buffer(((batch - 1) * bias_stride + length) * bias_bytes));
  rig.is_deterministic = epilogue < CUBLASLT_EPILOGUE_BGRADA &&
                         epilogue != CUBLASLT_EPILOGUE_DRELU_BGRAD &&
                         epilogue != CUBLASLT_EPILOGUE_DGELU_BGRAD;

  const bool writes_mask =
      epilogue == CUBLASLT_EPILOGUE_RELU_AUX || epilogue == CUBLASLT_EPILOGUE_RELU_AUX_BIAS;
  const bool has_mask = writes_mask || epilogue == CUBLASLT_EPILOGUE_DRELU ||
                        epilogue == CUBLASLT_EPILOGUE_DRELU_BGRAD;
  const int64_t leading = has_mask ? 128 : (m + 7) / 8 * 8;
  const int64_t stride = leading * (n + dice.between(0, 1));
  const int64_t bytes = bytes_of(seeded_type(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE));
  const int64_t before_last = (batch - 1) * stride + (n - 1) * leading;
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, leading);
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, stride);
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
             rig.buffer(has_mask ? (before_last + leading) / 8 : (before_last + m) * bytes));
  rig.is_idempotent &= !writes_mask;
}

void set_scales(Rig& rig, Dice& dice, const Descriptor& matmul, int64_t m, int64_t n,
                int64_t batch) {
  const bool has_vectors = batch == 1 && dice.percent(50);
  for (const int mode : {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE}) {
    if (has_vectors) matmul.set<int>(mode, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
  }
  matmul.set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, rig.buffer(4 * (has_vectors ? m : 1)));
  matmul.set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, rig.buffer(4 * (has_vectors ? n : 1)));
  matmul.set(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, rig.buffer(4));
  if (dice.percent(50)) return;
  matmul.set(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, rig.buffer(4));
  rig.is_idempotent = false;
}

}  // namespace

void gemm(Rig& rig, Dice& dice) {
  Gemm g{dice.pick({Form::kPlain, Form::kStrided, Form::kArrays}),
         static_cast<int>(dice.below(3)),
         static_cast<int>(dice.below(3)),
         dice.between(1, 9),
         dice.between(1, 9),
         dice.between(1, 9),
         dice.between(1, 3),
         dice.pick<int>({CUDA_R_16F, CUDA_R_32F, CUDA_R_32F, CUDA_R_64F})};
  if (g.form == Form::kPlain) g.batch = 1;
  const int input_type =
      g.scalar_type == CUDA_R_32F && dice.percent(30) ? CUDA_R_16F : g.scalar_type;
  const int output_type = dice.pick({input_type, g.scalar_type});
  Matrix a(dice, input_type, g.op_a != 0 ? g.k : g.m, g.op_a != 0 ? g.m : g.k, g.batch, true);
  Matrix b(dice, input_type, g.op_b != 0 ? g.n : g.k, g.op_b != 0 ? g.k : g.n, g.batch, true);
  Matrix c(dice, output_type, g.m, g.n, g.batch, false);
  for (Matrix* matrix : {&a, &b, &c}) {
    std::vector<void*> starts(g.form == Form::kArrays ? g.batch : 0);
    for (void*& start : starts) start = rig.buffer(matrix->one_bytes);
    matrix->start = starts.empty() ? rig.buffer(matrix->all_bytes)
                                   : rig.buffer_of(static_cast<void*>(starts.data()),
                                                   starts.size() * sizeof(void*));
  }

  void* handle = nullptr;
  rig.call("cublasCreate_v2", &handle);
  rig.call("cublasSetStream_v2", handle, rig.stream);
  if (dice.percent(50)) rig.call("cublasSetWorkspace_v2", handle, rig.workspace(512), size_t{512});
  const bool is_zero = dice.percent(60);
  const bool on_device = dice.percent(25);
  const uint64_t alpha = scalar_bits(g.scalar_type, false);
  const uint64_t beta = scalar_bits(g.scalar_type, is_zero);
  g.alpha = on_device ? rig.buffer_of(&alpha, bytes_of(g.scalar_type)) : &alpha;
  g.beta = on_device ? rig.buffer_of(&beta, bytes_of(g.scalar_type)) : &beta;
  rig.is_idempotent = is_zero && !on_device;
  rig.is_deterministic = dice.percent(80);
  rig.call("cublasSetPointerMode_v2", handle, int{on_device});
  rig.call("cublasSetAtomicsMode", handle, int{!rig.is_deterministic});
  dice.percent(50) ? call_gemm<int>(rig, dice, handle, g, a, b, c)
                   : call_gemm<int64_t>(rig, dice, handle, g, a, b, c);
  rig.call("cublasDestroy_v2", handle);
}

void lt_matmul(Rig& rig, Dice& dice) {
  const int64_t m = dice.between(1, 12), n = dice.between(1, 6), k = dice.between(1, 6);
  const int64_t batch = dice.between(1, 3);
  const int type = dice.pick<int>({CUDA_R_16F, CUDA_R_32F});
  const bool op_a = dice.percent(50), op_b = dice.percent(50), by_rows = dice.percent(20);
  const LtMatrix a(rig, dice, type, op_a ? k : m, op_a ? m : k, batch, by_rows, true);
  const LtMatrix b(rig, dice, type, op_b ? n : k, op_b ? k : n, batch, by_rows, true);
  const LtMatrix own_c(rig, dice, type, m, n, batch, by_rows, true);
  const LtMatrix d(rig, dice, type, m, n, batch, by_rows, false);
  const LtMatrix& c = dice.percent(50) ? own_c : d;

  const Descriptor matmul(rig, "cublasLtMatmulDesc", CUBLAS_COMPUTE_32F, CUDA_R_32F);
  matmul.set<int>(CUBLASLT_MATMUL_DESC_TRANSA, op_a);
  matmul.set<int>(CUBLASLT_MATMUL_DESC_TRANSB, op_b);
  const int mode = dice.percent(50) ? CUBLASLT_POINTER_MODE_HOST : static_cast<int>(dice.below(5));
  matmul.set(CUBLASLT_MATMUL_DESC_POINTER_MODE, mode);
  const float host_alpha = 0.5F, host_beta = dice.pick({0.0F, 0.5F});
  const void *alpha = &host_alpha, *beta = &host_beta;
  if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST) {
    matmul.set(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, m + 1);
    alpha = rig.buffer(4 * (batch * (m + 1) - 1));
  } else if (mode != CUBLASLT_POINTER_MODE_HOST) {
    const int64_t bytes = mode == CUBLASLT_POINTER_MODE_DEVICE ? 4 : 4 * m;
    alpha = rig.buffer(bytes);
    beta =
        mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO ? nullptr : rig.buffer(bytes);
  }
  rig.is_idempotent = &c != &d || beta == nullptr || (beta == &host_beta && host_beta == 0);
  rig.is_deterministic = true;
  if (!by_rows && dice.percent(80)) set_epilogue(rig, dice, matmul, type, m, n, batch);
  if (dice.percent(30)) set_scales(rig, dice, matmul, m, n, batch);
  const size_t workspace_bytes = dice.pick({0, 512});
  void* workspace = workspace_bytes == 0 ? nullptr : rig.workspace(workspace_bytes);
  rig.call("cublasLtMatmul", nullptr, matmul.handle, alpha, a.start, a.layout.handle, b.start,
           b.layout.handle, beta, c.start, c.layout.handle, d.start, d.layout.handle, nullptr,
           workspace, workspace_bytes, rig.stream);
}

}  // namespace reprise::contract_tests
