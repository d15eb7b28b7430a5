// NCCL's types and reductions. Ranks are combined in order, so the bits are the same in every run,
// on every rank, and however the buffer is split.
#pragma once

#include "common/base/types.h"
#include "cpu_device/nccl/header.h"

namespace reprise::cpu {

// 0 if there is no such type.
[[nodiscard]] size_t element_bytes(ncclDataType_t type);

// `parts` holds one array for each rank, each as long as `result`. Integers wrap around; 16-bit
// floats are combined as float and rounded once. 8-bit floats are not implemented.
void reduce(ncclDataType_t type, ncclRedOp_t op, ByteView parts, std::span<std::byte> result);

}  // namespace reprise::cpu
