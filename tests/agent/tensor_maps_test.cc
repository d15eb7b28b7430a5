#include "interceptor/device/tensor_maps.h"

#include <gtest/gtest.h>

namespace reprise::interceptor {
namespace {

uint64_t span(CUtensorMapDataType type, const std::vector<cuuint64_t>& sizes,
              const std::vector<cuuint64_t>& strides = {},
              CUtensorMapInterleave interleave = CU_TENSOR_MAP_INTERLEAVE_NONE) {
  return span_of(type, sizes, strides.data(), interleave);
}

TEST(TensorMaps, ASpanEndsWithTheGranuleOfTheLastElement) {
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, {5}), 32);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, {64, 10, 3}, {256, 4096}), 128 + 2304 + 8192);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_FLOAT64, {2, 10, 3}, {4096, 16}), 16 + 36864 + 32);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_UINT8, {16, 1000}, {0}), 16);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, {34}), 32);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, {128}), 128);
}

TEST(TensorMaps, ASpanThatIsNotDocumentedOrWouldWrapIsNone) {
  EXPECT_EQ(
      span(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {8, 4, 4}, {16, 64}, CU_TENSOR_MAP_INTERLEAVE_16B), 0);
  EXPECT_EQ(span(CU_TENSOR_MAP_DATA_TYPE_UINT8, {16, (1UL << 31) + 1}, {1UL << 33}), 0);
}

TEST(TensorMaps, OnlyThoseUsedLongestAgoAreForgotten) {
  TensorMaps maps;
  const auto numbered = [](uint64_t number) {
    CUtensorMap map{};
    map.opaque[15] = number;
    return map;
  };
  const auto span_for = [&](uint64_t number) {
    const CUtensorMap map = numbered(number);
    return maps.find(std::as_bytes(std::span(&map, 1))).value_or(Tensor{}).span_bytes;
  };
  constexpr uint64_t kLast = 3 * TensorMaps::kRemembered;
  for (uint64_t number = 1; number <= kLast; ++number) {
    maps.note(numbered(number), {.span_bytes = number});
    ASSERT_EQ(span_for(1), 1);
  }
  EXPECT_EQ(span_for(2), 0);
  EXPECT_EQ(span_for(kLast - TensorMaps::kRemembered / 2), kLast - TensorMaps::kRemembered / 2);
  EXPECT_EQ(span_for(kLast + 1), 0);
}

}  // namespace
}  // namespace reprise::interceptor
