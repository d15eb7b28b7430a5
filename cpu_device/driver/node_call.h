// The call behind a graph's node, in the form in which the driver API gives it back.
#pragma once

#include <variant>
#include <vector>

#include "common/base/types.h"
#include "cpu_device/shared/headers.h"

namespace reprise::cpu {

// Its members point into each other, so it can only be moved.
struct KernelCall {
  KernelCall() = default;
  KernelCall(KernelCall&&) = default;

  CUDA_KERNEL_NODE_PARAMS launch{};
  Bytes arguments;
  std::vector<void*> one_by_one;
};

struct NodeCall {
  std::variant<KernelCall, CUDA_MEMSET_NODE_PARAMS, CUDA_MEMCPY3D> what;
};

}  // namespace reprise::cpu
