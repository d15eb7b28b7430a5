// Sizes of the types that cuBLAS and cuBLASLt name by a number. Each is 0 if it is not understood.
#pragma once

#include <library_types.h>

#include <cstdint>

namespace reprise::interceptor::contracts {

// Of a cudaDataType. Complex types and those of less than a byte have no contract.
constexpr uint64_t element_bytes(int type) {
  switch (type) {
    case CUDA_R_8I:
    case CUDA_R_8U:
    case CUDA_R_8F_E4M3:
    case CUDA_R_8F_E5M2:
      return 1;
    case CUDA_R_16F:
    case CUDA_R_16BF:
      return 2;
    case CUDA_R_32F:
    case CUDA_R_32I:
      return 4;
    case CUDA_R_64F:
      return 8;
    default:
      return 0;
  }
}

}  // namespace reprise::interceptor::contracts
