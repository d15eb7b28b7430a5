// What a kernel does to global memory, as expressions over its arguments and launch shape.
#pragma once

#include <string>

#include "common/base/result.h"
#include "common/base/types.h"

namespace reprise {

struct KernelSummary {
  // Why the kernel is not understood. Empty if it is.
  std::string unknown_reason;

  static KernelSummary unknown(std::string reason);

  // The bytes are for another process of the same build, not for storage.
  [[nodiscard]] Bytes serialize() const;
  static Result<KernelSummary> parse(ByteView bytes);
};

}  // namespace reprise
