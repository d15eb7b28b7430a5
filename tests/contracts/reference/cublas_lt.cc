#include <cstring>
#include <map>

#include "tests/contracts/reference/blas.h"

using namespace reference;

namespace {

// Either kind of descriptor. An attribute that was not set is 0.
struct Attributes {
  std::map<int, int64_t> values;

  [[nodiscard]] int64_t operator[](int name) const {
    const auto found = values.find(name);
    return found == values.end() ? 0 : found->second;
  }
  [[nodiscard]] void* pointer(int name) const { return reinterpret_cast<void*>((*this)[name]); }
};

View view_of(const void* start, const Attributes& layout) {
  const bool by_rows = layout[CUBLASLT_MATRIX_LAYOUT_ORDER] == CUBLASLT_ORDER_ROW;
  const int64_t leading = layout[CUBLASLT_MATRIX_LAYOUT_LD];
  return {const_cast<void*>(start),
          type_of(layout[CUBLASLT_MATRIX_LAYOUT_TYPE]),
          {1, layout[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT], layout[CUBLASLT_MATRIX_LAYOUT_ROWS],
           layout[CUBLASLT_MATRIX_LAYOUT_COLS]},
          {0, layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET], by_rows ? leading : 1,
           by_rows ? 1 : leading}};
}

// Along the rows of D, or its columns.
View vector_of(const void* start, Type type, const View& d, int64_t batch_stride, int along = 2) {
  View vector{const_cast<void*>(start), type, {1, d.size[1], 1, 1}, {0, batch_stride, 1, 1}};
  vector.size[along] = d.size[along];
  return vector;
}

void set_factors(Product& product, const Attributes& matmul, const void* alpha, const void* beta) {
  const Type type = type_of(matmul[CUBLASLT_MATMUL_DESC_SCALE_TYPE]);
  const int64_t mode = matmul[CUBLASLT_MATMUL_DESC_POINTER_MODE];
  product.alpha = mode <= CUBLASLT_POINTER_MODE_DEVICE
                      ? scalar(alpha, type, mode == CUBLASLT_POINTER_MODE_DEVICE)
                      : vector_of(alpha, type, product.d,
                                  matmul[CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE]);
  if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR) {
    product.beta = vector_of(beta, type, product.d, 0);
  } else if (mode != CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) {
    product.beta = scalar(beta, type, mode == CUBLASLT_POINTER_MODE_DEVICE);
  }
  const auto set_scale = [&](View& scale, int pointer, int scale_mode, int along) {
    scale.start = matmul.pointer(pointer);
    if (matmul[scale_mode] == CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
      scale = vector_of(scale.start, Type::kFloat, product.d, 0, along);
  };
  set_scale(product.a_scale, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
            CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 2);
  set_scale(product.b_scale, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
            CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 3);
  product.d_scale.start = matmul.pointer(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER);
  product.amax = static_cast<float*>(matmul.pointer(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER));
}

}  // namespace

REFERENCE_EXPORT cublasLtMatmulDescCreate(Attributes** descriptor, int, int scale_type) {
  *descriptor = new Attributes{{{CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale_type},
                                {CUBLASLT_MATMUL_DESC_FILL_MODE, CUBLAS_FILL_MODE_FULL},
                                {CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT},
                                {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1},
                                {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, -1}}};
  return kSuccess;
}

REFERENCE_EXPORT cublasLtMatrixLayoutCreate(Attributes** layout, int type, int64_t rows,
                                            int64_t columns, int64_t leading) {
  *layout = new Attributes{{{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                            {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                            {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                            {CUBLASLT_MATRIX_LAYOUT_LD, leading},
                            {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}}};
  return kSuccess;
}

#define REFERENCE_ATTRIBUTES(prefix)                                                              \
  REFERENCE_EXPORT prefix##SetAttribute(Attributes* of, int name, const void* value,              \
                                        size_t size_bytes) {                                      \
    std::memcpy(&(of->values[name] = 0), value, size_bytes);                                      \
    return kSuccess;                                                                              \
  }                                                                                               \
  REFERENCE_EXPORT prefix##GetAttribute(Attributes* of, int name, void* value, size_t size_bytes, \
                                        size_t* written) {                                        \
    const int64_t found = (*of)[name];                                                            \
    std::memcpy(value, &found, *written = size_bytes);                                            \
    return kSuccess;                                                                              \
  }                                                                                               \
  REFERENCE_EXPORT prefix##Destroy(Attributes* of) {                                              \
    delete of;                                                                                    \
    return kSuccess;                                                                              \
  }
REFERENCE_ATTRIBUTES(cublasLtMatmulDesc)
REFERENCE_ATTRIBUTES(cublasLtMatrixLayout)

// An epilogue's number is a set of bits.
REFERENCE_EXPORT cublasLtMatmul(void*, const Attributes* descriptor, const void* alpha,
                                const void* a, const Attributes* a_layout, const void* b,
                                const Attributes* b_layout, const void* beta, const void* c,
                                const Attributes* c_layout, void* d, const Attributes* d_layout,
                                const void*, void* workspace, size_t workspace_bytes,
                                void* stream) {
  enum { kRelu = 2, kBias = 4, kDrelu = 8, kBgrad = 16, kGelu = 32, kDgelu = 64, kAuxiliary = 128 };
  const Attributes& matmul = *descriptor;
  const int64_t epilogue = matmul[CUBLASLT_MATMUL_DESC_EPILOGUE];
  Product product{view_of(d, *d_layout),
                  transposed(view_of(a, *a_layout), matmul[CUBLASLT_MATMUL_DESC_TRANSA] != 0),
                  transposed(view_of(b, *b_layout), matmul[CUBLASLT_MATMUL_DESC_TRANSB] != 0),
                  view_of(c, *c_layout)};
  set_factors(product, matmul, alpha, beta);
  const auto type_or_d = [&](int name) {
    return static_cast<int>(matmul[name]) == -1 ? product.d.type : type_of(matmul[name]);
  };
  const View bias = vector_of(matmul.pointer(CUBLASLT_MATMUL_DESC_BIAS_POINTER),
                              type_or_d(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE), product.d,
                              matmul[CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE],
                              epilogue == CUBLASLT_EPILOGUE_BGRADB ? 3 : 2);
  if ((epilogue & kBias) != 0) product.bias = bias;
  product.activation = (epilogue & kRelu) != 0    ? Activation::kRelu
                       : (epilogue & kGelu) != 0  ? Activation::kGelu
                       : (epilogue & kDrelu) != 0 ? Activation::kReluGradient
                       : (epilogue & kDgelu) != 0 ? Activation::kGeluGradient
                                                  : Activation::kNone;
  if ((epilogue & kAuxiliary) != 0) {
    const View& out = product.d;
    product.auxiliary = {matmul.pointer(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER),
                         type_or_d(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE),
                         {1, out.size[1], out.size[2], out.size[3]},
                         {0, matmul[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE], 1,
                          matmul[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD]}};
  }

  const size_t sums_bytes = product.d.count() * sizeof(float);
  if (sums_bytes > workspace_bytes) workspace = nullptr;
  if (workspace != nullptr) zero(workspace, sums_bytes, stream);
  if (product.amax != nullptr) zero(product.amax, sizeof(float), stream);
  multiply(product, static_cast<float*>(workspace), stream);
  if ((epilogue & kRelu) != 0 && (epilogue & kAuxiliary) != 0)
    launch("write_mask", product, stream);
  if ((epilogue & kBgrad) != 0) launch("reduce", Reduction{bias, product.d}, stream);
  if (epilogue == CUBLASLT_EPILOGUE_BGRADA) launch("reduce", Reduction{bias, product.a}, stream);
  if (epilogue == CUBLASLT_EPILOGUE_BGRADB) launch("reduce", Reduction{bias, product.b}, stream);
  return kSuccess;
}
