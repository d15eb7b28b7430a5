#include "interceptor/device/tensor_maps.h"

#include <bit>
#include <cstring>

namespace reprise::interceptor {
namespace {

constexpr uint64_t kGranuleBytes = 16;  // The unit in which the copy engine moves memory.
constexpr uint64_t kMostSpanBytes = uint64_t{1} << 48;

// NVIDIA has programs clear bit 85 in the map of a small tensor, which some drivers set wrongly.
// CUTLASS and Triton do so, and the tensor stays the same.
constexpr size_t kCorrectedByte = 10;
constexpr std::byte kCorrectedBit{0x20};

uint64_t word_at(const std::byte* bytes) {
  uint64_t word = 0;
  static_assert(kCorrectedByte >= sizeof word);
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// 0 for a type that is newer than this code.
unsigned bits_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B:
      return 4;
    case CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B:  // With their gaps, wherever those lie.
    case CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B:
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
      return 8;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
      return 16;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ:
      return 32;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
      return 64;
    default:
      return 0;
  }
}

}  // namespace

uint64_t span_of(CUtensorMapDataType type, std::span<const cuuint64_t> sizes,
                 const cuuint64_t* strides, CUtensorMapInterleave interleave) {
  using Wide = unsigned __int128;
  // The documentation does not say how sizes and strides count in an interleaved layout.
  if (sizes.empty() || bits_of(type) == 0 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) return 0;
  constexpr uint64_t kGranuleBits = 8 * kGranuleBytes;
  Wide span = (Wide{sizes[0]} * bits_of(type) + kGranuleBits - 1) / kGranuleBits * kGranuleBytes;
  for (size_t axis = 1; axis < sizes.size() && span <= kMostSpanBytes; ++axis)
    span += Wide{sizes[axis] - 1} * strides[axis - 1];
  return span <= kMostSpanBytes ? static_cast<uint64_t>(span) : 0;
}

void TensorMaps::note(const CUtensorMap& map, Tensor tensor) {
  remember(std::bit_cast<Key>(map), tensor);
}

std::optional<Tensor> TensorMaps::find(ByteView bytes, size_t offset) {
  Key key;
  if (recent_.empty() || offset + key.size() > bytes.size()) return std::nullopt;
  const uint64_t start = word_at(&bytes[offset]);
  if (!recent_starts_.contains(start) && !older_starts_.contains(start)) return std::nullopt;
  std::memcpy(key.data(), &bytes[offset], key.size());
  if (const std::optional<Tensor> exact = recall(key)) return exact;
  key[kCorrectedByte] |= kCorrectedBit;
  return recall(key);
}

void TensorMaps::remember(const Key& key, Tensor tensor) {
  if (recent_.size() >= kRemembered) {
    older_.swap(recent_);
    recent_.clear();
    older_starts_.swap(recent_starts_);
    recent_starts_.clear();
  }
  recent_[key] = tensor;
  recent_starts_.insert(word_at(key.data()));
}

std::optional<Tensor> TensorMaps::recall(const Key& key) {
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  const auto found = older_.find(key);
  if (found == older_.end()) return std::nullopt;
  const Tensor tensor = found->second;
  remember(key, tensor);
  return tensor;
}

}  // namespace reprise::interceptor
