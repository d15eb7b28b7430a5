// Sizes of the types that cuDNN names by a number.
#pragma once

#include <cstdint>

#include "interceptor/contracts/constants.h"

namespace reprise::interceptor::contracts {

// Of a cudnnDataType_t. It is 0 for vectors, complex numbers and types of less than a byte.
constexpr uint64_t cudnn_element_bytes(int64_t type) {
  switch (type) {
    case CUDNN_DATA_INT8:
    case CUDNN_DATA_UINT8:
    case CUDNN_DATA_FP8_E4M3:
    case CUDNN_DATA_FP8_E5M2:
      return 1;
    case CUDNN_DATA_HALF:
    case CUDNN_DATA_BFLOAT16:
      return 2;
    case CUDNN_DATA_FLOAT:
    case CUDNN_DATA_INT32:
      return 4;
    case CUDNN_DATA_DOUBLE:
    case CUDNN_DATA_INT64:
      return 8;
    default:
      return 0;
  }
}

}  // namespace reprise::interceptor::contracts
