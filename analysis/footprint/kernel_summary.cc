#include "analysis/footprint/kernel_summary.h"

namespace reprise {

KernelSummary KernelSummary::unknown(std::string reason) { return {std::move(reason)}; }

Bytes KernelSummary::serialize() const {
  const ByteView bytes = bytes_of(unknown_reason);
  return {bytes.begin(), bytes.end()};
}

Result<KernelSummary> KernelSummary::parse(ByteView bytes) {
  return unknown(std::string(text_of(bytes)));
}

}  // namespace reprise
