// What the reference cuBLAS and cuBLASLt share.
#pragma once

#include <cmath>
#include <utility>

#include "tests/contracts/constants.h"
#include "tests/contracts/reference/device.h"

namespace reference {

using namespace reprise::contract_tests;

inline Type type_of(int type) {
  return type == CUDA_R_64F ? Type::kDouble : type == CUDA_R_16F ? Type::kHalf : Type::kFloat;
}

inline View transposed(View matrix, bool is_asked) {
  if (!is_asked) return matrix;
  std::swap(matrix.size[2], matrix.size[3]);
  std::swap(matrix.stride[2], matrix.stride[3]);
  return matrix;
}

inline View scalar(const void* at, Type type, bool is_on_device) {
  if (is_on_device) return {const_cast<void*>(at), type};
  if (type == Type::kDouble) return {.constant = *static_cast<const double*>(at)};
  if (type == Type::kFloat) return {.constant = *static_cast<const float*>(at)};
  // Enough of a half for positive normal numbers and zero.
  const int bits = *static_cast<const uint16_t*>(at);
  return {.constant = bits == 0 ? 0 : std::ldexp(1024 + bits % 1024, bits / 1024 - 25)};
}

}  // namespace reference
