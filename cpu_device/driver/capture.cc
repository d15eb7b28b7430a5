#include "cpu_device/driver/capture.h"

#include "cpu_device/driver/state.h"

namespace reprise::cpu {
namespace {

bool is_in_capture(const Marker& marker) {
  return marker.captured && !marker.captured->capture->streams.empty();
}

// The legacy stream would depend on every blocking stream, and cannot be captured.
void invalidate_blocking_captures(const Context& context) {
  for (const auto& other : context.streams) {
    if (other->captured && (other->flags & CU_STREAM_NON_BLOCKING) == 0) {
      other->captured->capture->invalidated = true;
    }
  }
}

}  // namespace

bool capture_operation(Stream& stream, Operation& operation) {
  const bool legacy = &stream == stream.context.legacy_stream.get();
  if (legacy) invalidate_blocking_captures(stream.context);
  CapturePoint point = stream.captured ? *stream.captured : CapturePoint{};
  for (const Marker& marker : operation.after) {
    if (!is_in_capture(marker)) continue;
    const auto& [capture, behind] = *marker.captured;
    if (!point.capture && !legacy) {
      point.capture = capture;
      capture->streams.push_back(stream.shared_from_this());
    }
    if (point.capture != capture) capture->invalidated = true;
    for (const auto& [id, count] : behind) point.behind[id] = std::max(point.behind[id], count);
  }
  if (!point.capture) return false;
  const bool isolated = std::all_of(operation.after.begin(), operation.after.end(), is_in_capture);
  // Only callbacks run after a fault, and a graph cannot hold them.
  if (!isolated || operation.runs_after_fault) point.capture->invalidated = true;
  if (operation.work) {
    point.capture->graph.push_back({.work = std::move(operation.work), .call = operation.call});
    point.behind[stream.id] = ++point.capture->progress[stream.id];
  }
  stream.captured = std::make_shared<CapturePoint>(std::move(point));
  return true;
}

CUresult check_not_captured(const std::vector<Marker>& markers) {
  CUresult result = CUDA_SUCCESS;
  for (const Marker& marker : markers) {
    if (!is_in_capture(marker)) continue;
    marker.captured->capture->invalidated = true;
    result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return result;
}

}  // namespace reprise::cpu
