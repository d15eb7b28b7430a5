// Which of a module's cubins the driver runs. It does not say, so that is inferred from what it
// reports of a kernel, and from NVIDIA's rules of compatibility.
#pragma once

#include "analysis/binary/fatbin.h"

namespace reprise::binary {

struct LoadedCode {
  unsigned ptx_target = 0;     // The kernel's CU_FUNC_ATTRIBUTE_PTX_VERSION.
  unsigned binary_target = 0;  // Its CU_FUNC_ATTRIBUTE_BINARY_VERSION. 0 if it has no machine code.
  bool prefers_ptx = false;    // The driver was told to compile PTX even where it has a cubin.
};

// The cubins of which the driver runs one. Empty if it may have compiled the code itself.
Result<std::vector<PtxEntry>> running_cubins(ByteView image, const LoadedCode& code);

// The cubins that may have been assembled from the PTX which the driver compiled, oldest target
// first. Those with that cubin_ptx_target() were. Empty unless there is just one such PTX.
Result<std::vector<PtxEntry>> sibling_cubins(ByteView image, const LoadedCode& code);

// 80 for a cubin made from PTX for compute_80, or 0 if it does not say.
[[nodiscard]] unsigned cubin_ptx_target(ByteView cubin);

}  // namespace reprise::binary
