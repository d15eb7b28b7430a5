#include "interceptor/device/captures.h"

namespace reprise::interceptor {

bool Captures::is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return REPRISE_CUDA(cuStreamIsCapturing)(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void Captures::add(const Queue& origin) {
  origins_.push_back(origin);
  count_ = origins_.size();
}

size_t Captures::remove(FunctionRef<bool(const Queue& origin)> ended) {
  const size_t removed = std::erase_if(origins_, ended);
  count_ = origins_.size();
  return removed;
}

RelaxedCaptureMode::RelaxedCaptureMode(const Captures& captures)
    : exchanged_(captures.any() &&
                 REPRISE_CUDA(cuThreadExchangeStreamCaptureMode)(&other_) == CUDA_SUCCESS) {}

RelaxedCaptureMode::~RelaxedCaptureMode() {
  if (exchanged_) REPRISE_CUDA(cuThreadExchangeStreamCaptureMode)(&other_);
}

}  // namespace reprise::interceptor
