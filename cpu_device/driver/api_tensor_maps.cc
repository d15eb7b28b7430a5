// Driver API: tiled tensor maps, with the limits that cuda.h states for compute capability 9.0.

#include <bit>

#include "cpu_device/driver/state.h"
#include "cpu_device/exec/tensor_map.h"

using namespace reprise;
using namespace reprise::cpu;

namespace {

constexpr uint64_t kMostSize = uint64_t{1} << 32;
constexpr uint64_t kStrideLimitBytes = uint64_t{1} << 40;
constexpr uint32_t kMostBoxSize = 256;
constexpr uint32_t kMostElementStride = 8;
constexpr uint64_t kAlignment = 16;
// By CUtensorMapDataType. The packed types that follow need a later device.
constexpr std::array<uint8_t, 13> kElementBytes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

bool is_aligned(const void* pointer, uint64_t alignment) {
  return pointer != nullptr && reinterpret_cast<uint64_t>(pointer) % alignment == 0;
}

bool fits_swizzle(uint64_t row_bytes, CUtensorMapInterleave interleave,
                  CUtensorMapSwizzle swizzle) {
  if (swizzle > CU_TENSOR_MAP_SWIZZLE_128B) return false;
  if (interleave == CU_TENSOR_MAP_INTERLEAVE_32B) return swizzle == CU_TENSOR_MAP_SWIZZLE_32B;
  if (interleave == CU_TENSOR_MAP_INTERLEAVE_16B) return true;
  return interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && row_bytes % kAlignment == 0 &&
         (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes <= kAlignment << swizzle);
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* element_strides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  ENTER(kContext);
  const bool is_interleaved = interleave != CU_TENSOR_MAP_INTERLEAVE_NONE;
  const uint64_t alignment = interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : kAlignment;
  const bool fills_zeros = fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  if (!is_aligned(result, 64) || !is_aligned(address, alignment) || type >= kElementBytes.size() ||
      rank < (is_interleaved ? 3 : 1) || rank > exec::kMaxTensorRank || sizes == nullptr ||
      (rank > 1 && strides == nullptr) || box == nullptr || element_strides == nullptr ||
      promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B ||
      (!fills_zeros && type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16) ||
      !fits_swizzle(uint64_t{box[0]} * kElementBytes[type], interleave, swizzle)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  exec::TensorMap map{
      .address = reinterpret_cast<uint64_t>(address),
      .rank = static_cast<uint16_t>(rank),
      .is_plain = !is_interleaved && swizzle == CU_TENSOR_MAP_SWIZZLE_NONE && fills_zeros};
  for (size_t axis = 0; axis < rank; ++axis) {
    const uint64_t stride = axis == 0 ? kElementBytes[type] : strides[axis - 1];
    if (sizes[axis] - 1 >= kMostSize || box[axis] - 1 >= kMostBoxSize ||
        element_strides[axis] - 1 >= kMostElementStride ||
        (axis != 0 && (stride % alignment != 0 || stride >= kStrideLimitBytes))) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    map.sizes[axis] = sizes[axis];
    map.strides_bytes[axis] = stride;
    map.box[axis] = box[axis];
    if (axis != 0 && element_strides[axis] != 1) map.is_plain = 0;
  }
  *result = std::bit_cast<CUtensorMap>(map.encode());
  return CUDA_SUCCESS;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* encoded, void* address) {
  ENTER(kContext);
  if (!is_aligned(encoded, 64) || !is_aligned(address, kAlignment)) return CUDA_ERROR_INVALID_VALUE;
  auto map = exec::TensorMap::decode(std::bit_cast<exec::TensorMap::Encoded>(*encoded));
  if (!map) return CUDA_ERROR_INVALID_VALUE;
  map->address = reinterpret_cast<uint64_t>(address);
  *encoded = std::bit_cast<CUtensorMap>(map->encode());
  return CUDA_SUCCESS;
}
