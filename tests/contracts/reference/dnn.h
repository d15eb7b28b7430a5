// What the two interfaces of the reference cuDNN share.
#pragma once

#include <initializer_list>

#include "tests/contracts/constants.h"
#include "tests/contracts/reference/device.h"

namespace reference {

using namespace reprise::contract_tests;

struct DnnHandle {
  void* stream = nullptr;
};

inline Type dnn_type_of(int64_t type) {
  return type == CUDNN_DATA_DOUBLE  ? Type::kDouble
         : type == CUDNN_DATA_HALF  ? Type::kHalf
         : type == CUDNN_DATA_INT32 ? Type::kInt
                                    : Type::kFloat;
}

inline View packed_like(View view, void* start) {
  view.start = start;
  for (int64_t i = 3, stride = 1; i >= 0; stride *= view.size[i--]) view.stride[i] = stride;
  return view;
}

inline void normalise_backward(NormGradient pass, const View& dx, const View& dscale,
                               const View& dbias, double data_beta, double parameter_beta,
                               void* stream) {
  for (const auto of : {NormGradient::kScale, NormGradient::kBias, NormGradient::kX}) {
    pass.of = of;
    pass.out = of == NormGradient::kX ? dx : of == NormGradient::kScale ? dscale : dbias;
    pass.beta = of == NormGradient::kX ? data_beta : parameter_beta;
    if (pass.out.exists()) launch("normalise_backward", pass, stream);
  }
}

}  // namespace reference
