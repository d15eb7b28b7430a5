// The contract of cublasLtMatmul, D = epilogue(alpha * op(A) * op(B) + beta * C).
//
// Its descriptors are plain structs that an application may copy, so they are read back at each
// call. Only setting an attribute shows one that we do not know, and that ends these contracts.

#include <atomic>

#include "common/base/log.h"
#include "interceptor/contracts/call.h"
#include "interceptor/contracts/constants.h"
#include "interceptor/contracts/cublas_types.h"

namespace reprise::interceptor::contracts {
namespace {

constexpr int kDefaultType = -1;
constexpr uint64_t kScaleBytes = sizeof(float);

constinit std::atomic<bool> met_unknown_attribute = false;
constinit std::atomic<bool> has_said_so = false;

void set_matmul_attribute(const Call&, void* /*descriptor*/, int attribute) {
  const bool is_known = (attribute >= CUBLASLT_MATMUL_DESC_COMPUTE_TYPE &&
                         attribute <= CUBLASLT_MATMUL_DESC_BIAS_POINTER) ||
                        (attribute >= CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE &&
                         attribute <= CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET) ||
                        (attribute >= CUBLASLT_MATMUL_DESC_A_SCALE_POINTER &&
                         attribute <= CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE) ||
                        (attribute >= CUBLASLT_MATMUL_DESC_A_SCALE_MODE &&
                         attribute <= CUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE);
  if (!is_known) met_unknown_attribute = true;
}

void set_layout_attribute(const Call&, void* /*layout*/, int attribute) {
  if (attribute < 0 || attribute > CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) met_unknown_attribute = true;
}

// An attribute that cannot be read leaves no contract.
struct Reader {
  const Call& call;
  Contract& contract;
  const char* getter;
  const void* descriptor;

  template <typename T>
  [[nodiscard]] T get(int attribute) const {
    T value{};
    contract.require(descriptor != nullptr && read(attribute, value));
    return value;
  }
  // For one that older libraries lack.
  template <typename T>
  [[nodiscard]] T get_or_zero(int attribute) const {
    T value{};
    return descriptor != nullptr && read(attribute, value) ? value : T{};
  }

 private:
  template <typename T>
  bool read(int attribute, T& value) const {
    size_t written = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some attributes are pointers.
    return call.ask(getter, descriptor, attribute, &value, sizeof(T), &written);
  }
};

struct Layout {
  int type;
  bool is_column_major;
  int64_t rows, columns, leading;
  int64_t batch, batch_stride;
};

class Matmul {
 public:
  Matmul(const Call& call, Contract& contract, const void* descriptor, const void* a_layout,
         const void* d_layout)
      : call_(call),
        contract_(contract),
        matmul_{call, contract, "cublasLtMatmulDescGetAttribute", descriptor},
        a_(layout_of(a_layout)),
        d_(layout_of(d_layout)) {
    contract.require(matmul_.get<int>(CUBLASLT_MATMUL_DESC_TRANSC) == CUBLAS_OP_N &&
                     matmul_.get<int>(CUBLASLT_MATMUL_DESC_FILL_MODE) == CUBLAS_FILL_MODE_FULL);
  }

  [[nodiscard]] Layout layout_of(const void* descriptor) const;
  void add_matrix(std::string_view name, Use use, const void* start, const Layout& layout);
  void add_a_and_d(const void* a, const void* d) {
    add_matrix("A", Use::kRead, a, a_);
    add_matrix("D", Use::kWritten, d, d_);
  }
  // Says whether C may be read.
  bool add_scalars(const void* alpha, const void* beta);
  void add_epilogue();
  void add_scales();

 private:
  void add_bias(Use use, int64_t length);
  void add_mask(Use use);
  void add_gelu_input(Use use);
  void add_scale(std::string_view name, int pointer, int mode, int64_t outer_length = 0);
  [[nodiscard]] const void* pointer(int attribute) const {
    return matmul_.get<const void*>(attribute);
  }
  [[nodiscard]] Axis batches(int stride_attribute) const {
    return {d_.batch, matmul_.get<int64_t>(stride_attribute)};
  }

  const Call& call_;
  Contract& contract_;
  Reader matmul_;
  Layout a_;
  Layout d_;
};

Layout Matmul::layout_of(const void* descriptor) const {
  const Reader layout{call_, contract_, "cublasLtMatrixLayoutGetAttribute", descriptor};
  const int order = layout.get<int>(CUBLASLT_MATRIX_LAYOUT_ORDER);
  contract_.require((order == CUBLASLT_ORDER_COL || order == CUBLASLT_ORDER_ROW) &&
                    layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) == 0 &&
                    layout.get_or_zero<int>(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) ==
                        CUBLASLT_BATCH_MODE_STRIDED);
  return {layout.get<int>(CUBLASLT_MATRIX_LAYOUT_TYPE),
          order == CUBLASLT_ORDER_COL,
          layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS),
          layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS),
          layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD),
          layout.get<int>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
          layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
}

void Matmul::add_matrix(std::string_view name, Use use, const void* start, const Layout& layout) {
  const auto [inner, outer] = layout.is_column_major ? std::pair(layout.rows, layout.columns)
                                                     : std::pair(layout.columns, layout.rows);
  const bool is_broadcast = layout.batch == 1 && layout.batch_stride == 0;
  contract_.require((layout.batch == d_.batch || is_broadcast) &&
                    (layout.leading >= inner || use == Use::kRead));
  contract_.add(name, use, start, element_bytes(layout.type),
                {{inner, 1}, {outer, layout.leading}, {layout.batch, layout.batch_stride}});
}

bool Matmul::add_scalars(const void* alpha, const void* beta) {
  const uint64_t bytes = element_bytes(matmul_.get<int>(CUBLASLT_MATMUL_DESC_SCALE_TYPE));
  const auto add_vector = [&](std::string_view name, const void* start, Axis batch) {
    contract_.add(name, Use::kRead, start, bytes, {{d_.rows, 1}, batch});
  };
  const Axis alpha_batches = batches(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE);
  contract_.require(bytes != 0);
  switch (matmul_.get<int>(CUBLASLT_MATMUL_DESC_POINTER_MODE)) {
    case CUBLASLT_POINTER_MODE_HOST:
      return !contract_.exists() || blended_by(beta, bytes) != Use::kWritten;
    case CUBLASLT_POINTER_MODE_DEVICE:
      contract_.add("alpha", Use::kRead, alpha, bytes);
      contract_.add("beta", Use::kRead, beta, bytes);
      return true;
    case CUBLASLT_POINTER_MODE_DEVICE_VECTOR:
      contract_.require(alpha_batches.stride == 0);
      add_vector("alpha", alpha, {});
      add_vector("beta", beta, {});
      return true;
    case CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO:
      add_vector("alpha", alpha, alpha_batches);
      return false;
    case CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST:
      add_vector("alpha", alpha, alpha_batches);
      return blended_by(beta, bytes) != Use::kWritten;
    default:
      contract_.require(false);
      return true;
  }
}

void Matmul::add_bias(Use use, int64_t length) {
  const int type = matmul_.get<int>(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
  uint64_t bytes = element_bytes(type == kDefaultType ? d_.type : type);
  // With 8-bit inputs the default is not D's type: 16 bits for floats, and 32 for integers.
  if (type == kDefaultType && element_bytes(a_.type) == 1) {
    contract_.require(use == Use::kRead);
    bytes = a_.type == CUDA_R_8F_E4M3 || a_.type == CUDA_R_8F_E5M2 ? 2 : 4;
  }
  // A gradient is a sum whose order is not documented.
  contract_.deterministic &= use == Use::kRead;
  contract_.add("the bias", use, pointer(CUBLASLT_MATMUL_DESC_BIAS_POINTER), bytes,
                {{length, 1}, batches(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE)});
}

// A bit for each element. What becomes of the bits that pad a column is not documented.
void Matmul::add_mask(Use use) {
  const auto leading_bits = matmul_.get<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
  const Axis batch_bits = batches(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE);
  contract_.require(leading_bits % 8 == 0 && batch_bits.stride % 8 == 0 && leading_bits >= d_.rows);
  contract_.add("the ReLU mask",
                use == Use::kWritten && leading_bits != d_.rows ? Use::kUpdated : use,
                pointer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER), 1,
                {{leading_bits / 8, 1},
                 {d_.columns, leading_bits / 8},
                 {batch_bits.count, batch_bits.stride / 8}});
}

void Matmul::add_gelu_input(Use use) {
  const int type = matmul_.get<int>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE);
  const auto leading = matmul_.get<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
  contract_.require((type != kDefaultType || element_bytes(a_.type) != 1) && leading >= d_.rows);
  contract_.add("GELU's input", use, pointer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER),
                element_bytes(type == kDefaultType ? d_.type : type),
                {{d_.rows, 1},
                 {d_.columns, leading},
                 batches(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE)});
}

void Matmul::add_epilogue() {
  const int epilogue = matmul_.get<int>(CUBLASLT_MATMUL_DESC_EPILOGUE);
  contract_.require(epilogue == CUBLASLT_EPILOGUE_DEFAULT || d_.is_column_major);
  switch (epilogue) {
    case CUBLASLT_EPILOGUE_DEFAULT:
    case CUBLASLT_EPILOGUE_RELU:
    case CUBLASLT_EPILOGUE_GELU:
      return;
    case CUBLASLT_EPILOGUE_BIAS:
    case CUBLASLT_EPILOGUE_RELU_BIAS:
    case CUBLASLT_EPILOGUE_GELU_BIAS:
      return add_bias(Use::kRead, d_.rows);
    case CUBLASLT_EPILOGUE_RELU_AUX_BIAS:
      add_bias(Use::kRead, d_.rows);
      [[fallthrough]];
    case CUBLASLT_EPILOGUE_RELU_AUX:
      return add_mask(Use::kWritten);
    case CUBLASLT_EPILOGUE_GELU_AUX_BIAS:
      add_bias(Use::kRead, d_.rows);
      [[fallthrough]];
    case CUBLASLT_EPILOGUE_GELU_AUX:
      return add_gelu_input(Use::kWritten);
    case CUBLASLT_EPILOGUE_DRELU_BGRAD:
      add_bias(Use::kWritten, d_.rows);
      [[fallthrough]];
    case CUBLASLT_EPILOGUE_DRELU:
      return add_mask(Use::kRead);
    case CUBLASLT_EPILOGUE_DGELU_BGRAD:
      add_bias(Use::kWritten, d_.rows);
      [[fallthrough]];
    case CUBLASLT_EPILOGUE_DGELU:
      return add_gelu_input(Use::kRead);
    case CUBLASLT_EPILOGUE_BGRADA:
      return add_bias(Use::kWritten, d_.rows);
    case CUBLASLT_EPILOGUE_BGRADB:
      return add_bias(Use::kWritten, d_.columns);
    default:
      contract_.require(false);
  }
}

void Matmul::add_scale(std::string_view name, int pointer_attribute, int mode_attribute,
                       int64_t outer_length) {
  const void* start = pointer(pointer_attribute);
  if (start == nullptr) return;
  const int mode = matmul_.get_or_zero<int>(mode_attribute);
  const bool is_scalar = mode == CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  contract_.require(is_scalar ||
                    (mode == CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F && d_.batch == 1));
  contract_.add(name, Use::kRead, start, kScaleBytes, {{is_scalar ? 1 : outer_length, 1}});
}

void Matmul::add_scales() {
  add_scale("A's scale", CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
            d_.rows);
  add_scale("B's scale", CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
            d_.columns);
  add_scale("C's scale", CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUBLASLT_MATMUL_DESC_C_SCALE_MODE);
  add_scale("D's scale", CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_SCALE_MODE);
  add_scale("the auxiliary scale", CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER,
            CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_MODE);
  contract_.require(matmul_.get_or_zero<const void*>(CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER) ==
                    nullptr);
  // Whether a maximum starts from the value that is there is not documented.
  contract_.add_if_given("D's amax", Use::kUpdated, pointer(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER),
                         kScaleBytes);
  contract_.add_if_given("the auxiliary amax", Use::kUpdated,
                         pointer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER), kScaleBytes);
}

Contract matmul(const Call& call, void* /*handle*/, const void* descriptor, const void* alpha,
                const void* a, const void* a_layout, const void* b, const void* b_layout,
                const void* beta, const void* c, const void* c_layout, void* d,
                const void* d_layout, const void* /*algorithm*/, void* workspace,
                size_t workspace_bytes) {
  if (met_unknown_attribute) {
    if (!has_said_so.exchange(true)) {
      say("a cuBLASLt descriptor was given an attribute that Reprise does not know, so "
          "cublasLtMatmul has no contract in this process from now on");
    }
    return Contract::none();
  }
  Contract contract;
  Matmul described(call, contract, descriptor, a_layout, d_layout);
  described.add_a_and_d(a, d);
  described.add_matrix("B", Use::kRead, b, described.layout_of(b_layout));
  if (described.add_scalars(alpha, beta))
    described.add_matrix("C", Use::kRead, c, described.layout_of(c_layout));
  described.add_epilogue();
  described.add_scales();
  contract.add_if_given("the workspace", Use::kScratch, workspace, workspace_bytes);
  return contract;
}

}  // namespace

REPRISE_ON(cublasLtMatmulDescSetAttribute, noted<set_matmul_attribute>)
REPRISE_ON(cublasLtMatrixLayoutSetAttribute, noted<set_layout_attribute>)
REPRISE_ON(cublasLtMatmul, under_contract<matmul>)

}  // namespace reprise::interceptor::contracts
