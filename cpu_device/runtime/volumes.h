// Copies in three dimensions, which streams and graphs both take.
#pragma once

#include "common/base/function_ref.h"
#include "cpu_device/runtime/call.h"

namespace reprise::cpu {

// Checks the copy, and gives `use` the driver's description of it.
Code with_copy_3d(const cudaMemcpy3DParms* p, FunctionRef<Code(const CUDA_MEMCPY3D*)> use);

}  // namespace reprise::cpu
