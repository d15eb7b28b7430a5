// Driver API: copies and fills. Each returns as early as CUDA's rules allow, so that a missing
// synchronisation shows. Addresses are checked at the call, and again when the work runs.

#include <algorithm>
#include <cstring>

#include "cpu_device/driver/node_call.h"
#include "cpu_device/driver/state.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

// An asynchronous upload from pageable memory takes a copy up to this size, and waits beyond it.
constexpr uint64_t kStagingBytes = kMiB;

struct Extent {
  uint64_t width_bytes = 0;
  uint64_t height = 1;
  uint64_t depth = 1;

  [[nodiscard]] bool empty() const { return width_bytes == 0 || height == 0 || depth == 0; }
};

// The source or the target of a copy.
struct Side {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  uint64_t address = 0;
  uint64_t pitch_bytes = 0;
  uint64_t slice_rows = 0;
  // Set by locate().
  uint64_t span_bytes = 0;
  bool is_pageable = false;

  [[nodiscard]] uint64_t offset_of(uint64_t slice, uint64_t row) const {
    return (slice * slice_rows + row) * pitch_bytes;
  }
};

Side device(CUdeviceptr address, uint64_t pitch_bytes = 0) {
  return {CU_MEMORYTYPE_DEVICE, address, pitch_bytes};
}
Side host(const void* pointer) { return {CU_MEMORYTYPE_HOST, reinterpret_cast<uint64_t>(pointer)}; }
Side unified(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

// Empty for the synchronous form of a call.
using AsyncStream = std::optional<CUstream>;

CUresult locate(Side& side, Extent extent, Access access) {
  uint64_t last_row = 0;
  if (side.address == 0 || side.type == CU_MEMORYTYPE_ARRAY ||
      (extent.depth > 1 && side.slice_rows < extent.height) ||
      __builtin_mul_overflow(side.slice_rows, extent.depth - 1, &last_row) ||
      __builtin_add_overflow(last_row, extent.height - 1, &last_row) ||
      (last_row > 0 && side.pitch_bytes < extent.width_bytes) ||
      __builtin_mul_overflow(side.pitch_bytes, last_row, &side.span_bytes) ||
      __builtin_add_overflow(side.span_bytes, extent.width_bytes, &side.span_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool on_device = is_device_address(side.address);
  if (on_device && side.type == CU_MEMORYTYPE_HOST) return CUDA_ERROR_INVALID_VALUE;
  side.is_pageable = !driver().memory.view(side.address, side.span_bytes, access);
  const bool must_be_known = on_device || side.type == CU_MEMORYTYPE_DEVICE;
  return side.is_pageable && must_be_known ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

std::optional<View> view_now(const Side& side, Access access) {
  if (side.is_pageable) return View({reinterpret_cast<std::byte*>(side.address), side.span_bytes});
  const Lock lock(driver().mutex);
  return driver().memory.view(side.address, side.span_bytes, access);
}

CUresult run_copy(const Side& to, const Side& from, Extent extent) {
  const std::optional<View> target = view_now(to, Access::kWrite);
  const std::optional<View> source = view_now(from, Access::kRead);
  if (!target || !source) return CUDA_ERROR_ILLEGAL_ADDRESS;
  for (uint64_t slice = 0; slice < extent.depth; ++slice) {
    for (uint64_t row = 0; row < extent.height; ++row) {
      copy_bytes(*target, to.offset_of(slice, row), *source, from.offset_of(slice, row),
                 extent.width_bytes);
    }
  }
  return CUDA_SUCCESS;
}

std::shared_ptr<const NodeCall> as_node(const Side& to, const Side& from, Extent extent) {
  return std::make_shared<NodeCall>(NodeCall{CUDA_MEMCPY3D{
      .srcMemoryType = from.type,
      .srcHost = from.type == CU_MEMORYTYPE_HOST ? reinterpret_cast<void*>(from.address) : nullptr,
      .srcDevice = from.type == CU_MEMORYTYPE_HOST ? 0 : from.address,
      .srcPitch = from.pitch_bytes,
      .srcHeight = from.slice_rows,
      .dstMemoryType = to.type,
      .dstHost = to.type == CU_MEMORYTYPE_HOST ? reinterpret_cast<void*>(to.address) : nullptr,
      .dstDevice = to.type == CU_MEMORYTYPE_HOST ? 0 : to.address,
      .dstPitch = to.pitch_bytes,
      .dstHeight = to.slice_rows,
      .WidthInBytes = extent.width_bytes,
      .Height = extent.height,
      .Depth = extent.depth}});
}

CUresult copy(Side to, Side from, Extent extent, AsyncStream async = std::nullopt) {
  ENTER(kContext);
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(call.find_stream(async.value_or(nullptr), stream));
  if (extent.empty()) return CUDA_SUCCESS;
  RETURN_IF_FAILED(locate(to, extent, Access::kWrite));
  RETURN_IF_FAILED(locate(from, extent, Access::kRead));

  const bool to_device = is_device_address(to.address);
  const bool from_device = is_device_address(from.address);
  bool waits = async ? to.is_pageable || from.is_pageable || (!to_device && !from_device)
                     : !to_device || !from_device;
  if (async && stream->captured) waits = false;  // A graph reads the host when it runs.
  std::shared_ptr<Bytes> staged;
  if (async && waits && to_device && from.is_pageable && from.span_bytes <= kStagingBytes) {
    const auto* start = reinterpret_cast<const std::byte*>(from.address);
    staged = std::make_shared<Bytes>(start, start + from.span_bytes);
    from.address = reinterpret_cast<uint64_t>(staged->data());
    waits = false;
  }
  const Marker done = stream->submit(
      call.lock(), {.work = [to, from, extent, staged] { return run_copy(to, from, extent); },
                    .call = stream->captured ? as_node(to, from, extent) : nullptr});
  return waits ? call.wait_for({done}) : CUDA_SUCCESS;
}

// The target and the source of a CUDA_MEMCPY2D, or of the first slice of a CUDA_MEMCPY3D.
std::pair<Side, Side> sides_of(const auto& p) {
  Side to =
      p.dstMemoryType == CU_MEMORYTYPE_HOST ? host(p.dstHost) : Side{p.dstMemoryType, p.dstDevice};
  Side from =
      p.srcMemoryType == CU_MEMORYTYPE_HOST ? host(p.srcHost) : Side{p.srcMemoryType, p.srcDevice};
  to.pitch_bytes = p.dstPitch;
  to.address += p.dstY * p.dstPitch + p.dstXInBytes;
  from.pitch_bytes = p.srcPitch;
  from.address += p.srcY * p.srcPitch + p.srcXInBytes;
  return {to, from};
}

CUresult copy_2d(const CUDA_MEMCPY2D* p, AsyncStream async = std::nullopt) {
  if (p == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto [to, from] = sides_of(*p);
  return copy(to, from, {p->WidthInBytes, p->Height}, async);
}

CUresult copy_3d(const CUDA_MEMCPY3D* p, AsyncStream async = std::nullopt) {
  if (p == nullptr || p->srcLOD != 0 || p->dstLOD != 0) return CUDA_ERROR_INVALID_VALUE;
  auto [to, from] = sides_of(*p);
  to.slice_rows = p->dstHeight;
  to.address += to.offset_of(p->dstZ, 0);
  from.slice_rows = p->srcHeight;
  from.address += from.offset_of(p->srcZ, 0);
  return copy(to, from, {p->WidthInBytes, p->Height, p->Depth}, async);
}

template <typename T>
CUresult run_fill(const Side& to, T value, Extent extent) {
  const std::optional<View> target = view_now(to, Access::kWrite);
  if (!target) return CUDA_ERROR_ILLEGAL_ADDRESS;
  for (uint64_t row = 0; row < extent.height; ++row) {
    for (uint64_t done = 0; done < extent.width_bytes;) {
      const std::span<std::byte> piece = target->from(row * to.pitch_bytes + done);
      const uint64_t step = std::min(extent.width_bytes - done, piece.size());
      std::fill_n(reinterpret_cast<T*>(piece.data()), step / sizeof(T), value);
      done += step;
    }
  }
  return CUDA_SUCCESS;
}

template <typename T>
CUresult fill(Side to, T value, uint64_t width, uint64_t height, AsyncStream async = std::nullopt) {
  ENTER(kContext);
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(call.find_stream(async.value_or(nullptr), stream));
  const Extent extent{width * sizeof(T), height};
  if (width > UINT64_MAX / sizeof(T) || (to.address | to.pitch_bytes) % sizeof(T) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (extent.empty()) return CUDA_SUCCESS;
  RETURN_IF_FAILED(locate(to, extent, Access::kWrite));
  Operation operation{[to, value, extent] { return run_fill(to, value, extent); }};
  if (stream->captured) {
    operation.call = std::make_shared<NodeCall>(NodeCall{
        CUDA_MEMSET_NODE_PARAMS{to.address, to.pitch_bytes, value, sizeof(T), width, height}});
  }
  const Marker done = stream->submit(call.lock(), std::move(operation));
  return async || is_device_address(to.address) ? CUDA_SUCCESS : call.wait_for({done});
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
  return copy(unified(to), unified(from), {size_bytes});
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size_bytes, CUstream stream) {
  return copy(unified(to), unified(from), {size_bytes}, stream);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size_bytes) {
  return copy(device(to), host(from), {size_bytes});
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size_bytes, CUstream stream) {
  return copy(device(to), host(from), {size_bytes}, stream);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size_bytes) {
  return copy(host(to), device(from), {size_bytes});
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size_bytes, CUstream stream) {
  return copy(host(to), device(from), {size_bytes}, stream);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
  return copy(device(to), device(from), {size_bytes});
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size_bytes, CUstream stream) {
  return copy(device(to), device(from), {size_bytes}, stream);
}
CUresult cuMemcpy2D(const CUDA_MEMCPY2D* description) { return copy_2d(description); }
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* description) { return copy_2d(description); }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* description, CUstream stream) {
  return copy_2d(description, stream);
}
CUresult cuMemcpy3D(const CUDA_MEMCPY3D* description) { return copy_3d(description); }
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* description, CUstream stream) {
  return copy_3d(description, stream);
}

// The four forms of cuMemset for one element type.
#define DEFINE_FILLS(bits, T)                                                                      \
  CUresult cuMemsetD##bits(CUdeviceptr to, T value, size_t count) {                                \
    return fill(device(to), value, count, 1);                                                      \
  }                                                                                                \
  CUresult cuMemsetD##bits##Async(CUdeviceptr to, T value, size_t count, CUstream stream) {        \
    return fill(device(to), value, count, 1, stream);                                              \
  }                                                                                                \
  CUresult cuMemsetD2D##bits(CUdeviceptr to, size_t pitch, T value, size_t width, size_t height) { \
    return fill(device(to, pitch), value, width, height);                                          \
  }                                                                                                \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr to, size_t pitch, T value, size_t width,           \
                                    size_t height, CUstream stream) {                              \
    return fill(device(to, pitch), value, width, height, stream);                                  \
  }

DEFINE_FILLS(8, unsigned char)
DEFINE_FILLS(16, unsigned short)
DEFINE_FILLS(32, unsigned int)
