// The libraries' numbers that only tests use. vendor_check.py holds them to the real headers.
#pragma once

#include <library_types.h>

#include "interceptor/contracts/constants.h"

namespace reprise::contract_tests {

using namespace interceptor::contracts;

inline constexpr int CUBLAS_POINTER_MODE_DEVICE = 1;

inline constexpr int CUBLASLT_MATMUL_DESC_TRANSA = 3;
inline constexpr int CUBLASLT_MATMUL_DESC_TRANSB = 4;
inline constexpr int CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR = 38;

inline constexpr int CUDNN_REDUCE_TENSOR_ADD = 0;
inline constexpr int CUDNN_CROSS_CORRELATION = 1;
inline constexpr int CUDNN_POINTWISE_ADD = 0;
inline constexpr int CUDNN_POINTWISE_RELU_BWD = 200;
inline constexpr int CUDNN_RNG_DISTRIBUTION_BERNOULLI = 0;
inline constexpr int CUDNN_ATTR_POINTWISE_MODE = 0;
inline constexpr int CUDNN_ATTR_POINTWISE_MATH_PREC = 1;
inline constexpr int CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100;
inline constexpr int CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101;
inline constexpr int CUDNN_ATTR_CONVOLUTION_DILATIONS = 102;
inline constexpr int CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103;
inline constexpr int CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104;
inline constexpr int CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105;
inline constexpr int CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106;
inline constexpr int CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC = 913;
inline constexpr int CUDNN_ATTR_ENGINE_GLOBAL_INDEX = 1301;
inline constexpr int CUDNN_ATTR_MATMUL_COMP_TYPE = 1500;
inline constexpr int CUDNN_ATTR_REDUCTION_OPERATOR = 1600;
inline constexpr int CUDNN_ATTR_REDUCTION_COMP_TYPE = 1601;
inline constexpr int CUDNN_ATTR_RNG_DISTRIBUTION = 2300;
inline constexpr int CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY = 2305;
inline constexpr int CUDNN_TYPE_CONVOLUTION_MODE = 7;
inline constexpr int CUDNN_TYPE_POINTWISE_MODE = 14;
inline constexpr int CUDNN_TYPE_REDUCTION_OPERATOR_TYPE = 18;
inline constexpr int CUDNN_TYPE_RNG_DISTRIBUTION = 29;
inline constexpr int CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0;
inline constexpr int CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1;
inline constexpr int CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4;
inline constexpr int CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15;
inline constexpr int CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16;
inline constexpr int CUDNN_BACKEND_MATMUL_DESCRIPTOR = 18;
inline constexpr int CUDNN_BACKEND_REDUCTION_DESCRIPTOR = 21;
inline constexpr int CUDNN_BACKEND_OPERATION_SIGNAL_DESCRIPTOR = 28;
inline constexpr int CUDNN_BACKEND_RNG_DESCRIPTOR = 32;
inline constexpr int CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0;
inline constexpr int CUDNN_LAYER_NORM = 0;
inline constexpr int CUDNN_BATCH_NORM = 2;
inline constexpr int CUDNN_NORM_FWD_TRAINING = 1;
inline constexpr int CUDNN_BATCHNORM_PER_ACTIVATION = 0;
inline constexpr int CUDNN_BATCHNORM_SPATIAL = 1;

}  // namespace reprise::contract_tests
