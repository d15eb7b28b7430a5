#include "interceptor/device/operation.h"

#include <algorithm>
#include <cstring>

namespace reprise::interceptor {
namespace {

// What stands before each part's own arguments in those of a CallOperation.
struct PartHeader {
  decltype(Operation::what) what;
  size_t arguments_bytes;
};
static_assert(std::is_trivially_copyable_v<PartHeader>);

void append(Bytes& to, ByteView bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

CUresult enqueue(const LaunchOperation& launch, ByteView arguments, CUstream stream) {
  std::vector<CUlaunchAttribute> attributes(launch.attributes);
  for (CUlaunchAttribute& attribute : attributes) {
    std::memcpy(&attribute, arguments.data(), sizeof attribute);
    arguments = arguments.subspan(sizeof attribute);
  }
  size_t size_bytes = arguments.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER,
                             const_cast<std::byte*>(arguments.data()), CU_LAUNCH_PARAM_BUFFER_SIZE,
                             &size_bytes, CU_LAUNCH_PARAM_END};
  const auto& [grid, block] = launch.shape;
  if (!attributes.empty()) {
    const CUlaunchConfig config{grid[0],
                                grid[1],
                                grid[2],
                                block[0],
                                block[1],
                                block[2],
                                launch.shared_bytes,
                                stream,
                                attributes.data(),
                                launch.attributes};
    return REPRISE_CUDA(cuLaunchKernelEx)(&config, launch.function, nullptr,
                                          arguments.empty() ? nullptr : extra.data());
  }
  return driver().cuLaunchKernel(launch.function, grid[0], grid[1], grid[2], block[0], block[1],
                                 block[2], launch.shared_bytes, stream, nullptr,
                                 arguments.empty() ? nullptr : extra.data());
}

CUresult enqueue(const GraphOperation& graph, ByteView, CUstream stream) {
  return driver().cuGraphLaunch(graph.instance, stream);
}

CUresult enqueue(const FillOperation& fill, ByteView, CUstream stream) {
  const auto by = [&](auto one_row, auto several_rows) {
    return fill.rows == 1
               ? one_row(fill.to, fill.value, fill.count, stream)
               : several_rows(fill.to, fill.pitch_bytes, fill.value, fill.count, fill.rows, stream);
  };
  switch (fill.element_bytes) {
    case 1:
      return by(driver().cuMemsetD8Async, REPRISE_CUDA(cuMemsetD2D8Async));
    case 2:
      return by(driver().cuMemsetD16Async, REPRISE_CUDA(cuMemsetD2D16Async));
    default:
      return by(driver().cuMemsetD32Async, REPRISE_CUDA(cuMemsetD2D32Async));
  }
}

CUresult enqueue(const CopyOperation& copy, ByteView, CUstream stream) {
  return driver().cuMemcpyDtoDAsync(copy.to, copy.from, copy.size_bytes, stream);
}

CUresult enqueue(const PitchedCopyOperation&, ByteView arguments, CUstream stream) {
  CUDA_MEMCPY3D copy;
  std::memcpy(&copy, arguments.data(), sizeof copy);
  return REPRISE_CUDA(cuMemcpy3DAsync)(&copy, stream);
}

CUresult enqueue(const CallOperation&, ByteView parts, CUstream stream) {
  while (!parts.empty()) {
    PartHeader part{};
    std::memcpy(&part, parts.data(), sizeof part);
    REPRISE_TRY_CUDA(interceptor::enqueue(
        {part.what, parts.subspan(sizeof part, part.arguments_bytes)}, stream));
    parts = parts.subspan(sizeof part + part.arguments_bytes);
  }
  return CUDA_SUCCESS;
}

// Wide enough that no sum below can wrap, given kMostExtent.
using Wide = unsigned __int128;
constexpr uint64_t kMostExtent = uint64_t{1} << 40;

// One side of a copy or a fill.
struct Side {
  Wide start;
  uint64_t width_bytes;
  uint64_t rows = 1;
  uint64_t pitch_bytes = 0;
  uint64_t slices = 1;
  uint64_t slice_rows = 0;

  [[nodiscard]] bool is_dense() const {
    return (rows == 1 || pitch_bytes == width_bytes) &&
           (slices == 1 || (slice_rows == rows && pitch_bytes == width_bytes));
  }

  // Empty unless it lies inside one allocation.
  [[nodiscard]] std::optional<Box> hull(const AllocationMap& allocations) const {
    if (std::min({width_bytes, rows, slices}) == 0 || start > UINT64_MAX ||
        std::max({width_bytes, rows, pitch_bytes, slices, slice_rows}) > kMostExtent) {
      return std::nullopt;
    }
    const Wide end = start + (Wide{slices - 1} * slice_rows + rows - 1) * pitch_bytes + width_bytes;
    const DeviceAddress begin{static_cast<uint64_t>(start)};
    const std::optional<DeviceRange> allocation = allocations.find(begin);
    if (!allocation || end > raw(allocation->end)) return std::nullopt;
    return Box::of({begin, DeviceAddress{static_cast<uint64_t>(end)}});
  }
};

void trace(const Side& to, const Side* from, const AllocationMap& allocations,
           Footprint& footprint) {
  const std::optional<Box> written = to.hull(allocations);
  const std::optional<Box> read = from != nullptr ? from->hull(allocations) : std::nullopt;
  footprint.bounded = written && (from == nullptr || read);
  footprint.deterministic = true;
  footprint.may_read_first.clear();
  footprint.may_write.clear();
  footprint.must_write.clear();
  footprint.may_write_unsteadily.clear();
  footprint.trusted_reads.clear();
  if (read) footprint.may_read_first.push_back(*read);
  if (written) footprint.may_write.push_back(*written);
  if (written && to.is_dense()) footprint.must_write.push_back(*written);
}

}  // namespace

CUresult enqueue(const Operation& operation, CUstream stream) {
  return std::visit([&](const auto& what) { return enqueue(what, operation.arguments, stream); },
                    operation.what);
}

void append_part(const Operation& part, Bytes& call_arguments) {
  const PartHeader header{part.what, part.arguments.size()};
  append(call_arguments, std::as_bytes(std::span(&header, 1)));
  append(call_arguments, part.arguments);
}

std::optional<Operation> with_attributes(LaunchOperation launch, ByteView arguments,
                                         std::span<const CUlaunchAttribute> attributes,
                                         Bytes& storage) {
  storage.clear();
  for (const CUlaunchAttribute& attribute : attributes) {
    switch (attribute.id) {
      // These only make it faster.
      case CU_LAUNCH_ATTRIBUTE_IGNORE:
      case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      case CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION:
      case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
        append(storage, std::as_bytes(std::span(&attribute, 1)));
        ++launch.attributes;
        break;
      default:
        return std::nullopt;
    }
  }
  append(storage, arguments);
  return Operation{launch, storage};
}

CUDA_MEMCPY3D in_three_dimensions(const CUDA_MEMCPY2D& copy) {
  return {.srcXInBytes = copy.srcXInBytes,
          .srcY = copy.srcY,
          .srcMemoryType = copy.srcMemoryType,
          .srcHost = copy.srcHost,
          .srcDevice = copy.srcDevice,
          .srcArray = copy.srcArray,
          .srcPitch = copy.srcPitch,
          .srcHeight = copy.srcY + copy.Height,
          .dstXInBytes = copy.dstXInBytes,
          .dstY = copy.dstY,
          .dstMemoryType = copy.dstMemoryType,
          .dstHost = copy.dstHost,
          .dstDevice = copy.dstDevice,
          .dstArray = copy.dstArray,
          .dstPitch = copy.dstPitch,
          .dstHeight = copy.dstY + copy.Height,
          .WidthInBytes = copy.WidthInBytes,
          .Height = copy.Height,
          .Depth = 1};
}

void trace(const FillOperation& fill, const AllocationMap& allocations, Footprint& footprint) {
  const uint64_t width_bytes = fill.count > kMostExtent ? 0 : fill.count * fill.element_bytes;
  trace(Side{fill.to, width_bytes, fill.rows, fill.rows == 1 ? 0 : fill.pitch_bytes}, nullptr,
        allocations, footprint);
}

void trace(const CopyOperation& copy, const AllocationMap& allocations, Footprint& footprint) {
  const Side from{copy.from, copy.size_bytes};
  trace(Side{copy.to, copy.size_bytes}, &from, allocations, footprint);
}

void trace(const CUDA_MEMCPY3D& copy, const AllocationMap& allocations, Footprint& footprint) {
  const auto side = [&](CUmemorytype type, CUdeviceptr base, uint64_t x, uint64_t y, uint64_t z,
                        uint64_t pitch_bytes, uint64_t slice_rows) {
    const bool is_address = type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED;
    // What the driver makes of a pitch or a height that is too small is not documented.
    const bool has_rows = copy.Height > 1 || copy.Depth > 1 || y != 0 || z != 0;
    const bool has_slices = copy.Depth > 1 || z != 0;
    if (!is_address || std::max({x, y, z}) > kMostExtent ||
        (has_rows && pitch_bytes < copy.WidthInBytes) || (has_slices && slice_rows < copy.Height)) {
      return Side{0, 0};
    }
    return Side{base + (Wide{z} * slice_rows + y) * pitch_bytes + x,
                copy.WidthInBytes,
                copy.Height,
                pitch_bytes,
                copy.Depth,
                slice_rows};
  };
  const Side from = side(copy.srcMemoryType, copy.srcDevice, copy.srcXInBytes, copy.srcY, copy.srcZ,
                         copy.srcPitch, copy.srcHeight);
  trace(side(copy.dstMemoryType, copy.dstDevice, copy.dstXInBytes, copy.dstY, copy.dstZ,
             copy.dstPitch, copy.dstHeight),
        &from, allocations, footprint);
}

}  // namespace reprise::interceptor
