// What the parsers refuse, so that no input costs unbounded time, memory or stack.
// docs/analyze.md states these.
#pragma once

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise::binary {

// One module's PTX or cubin, after decompression.
constexpr uint64_t kMaxPtxBytes = 256 * kMiB;
// All the modules of a file, after decompression, over the size of the file.
constexpr uint64_t kMaxExpansion = 200;
// One module, once parsed.
constexpr uint64_t kMaxModuleBytes = kGiB;
// Of braces, operands, constant expressions and array dimensions.
constexpr unsigned kMaxNesting = 64;

inline Error ptx_too_long() {
  return {"a module's code is over " + std::to_string(kMaxPtxBytes / kMiB) + " MiB",
          "split it into smaller modules, or rebuild it if it is damaged"};
}

}  // namespace reprise::binary
