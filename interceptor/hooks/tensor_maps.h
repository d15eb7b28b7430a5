// Hooks that note which memory each tensor map describes.
#pragma once

#include "interceptor/hooks/handles.h"

namespace reprise::interceptor::hooks {

// Tiled and im2col maps differ in the box that a copy takes, and no copy leaves the tensor.
inline CUresult encode_map(auto real, CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                           void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                           auto... rest) {
  return noting([&] { return real(map, type, rank, address, sizes, strides, rest...); },
                [&](Device& device) {
                  const auto interleave = std::get<CUtensorMapInterleave>(std::tuple(rest...));
                  device.kernels.tensor_maps().note(
                      *map, {DeviceAddress{reinterpret_cast<uint64_t>(address)},
                             span_of(type, {sizes, rank}, strides, interleave)});
                });
}

inline CUresult replace_map_address(auto real, CUtensorMap* map, void* address) {
  return in_turn([&](Device& device) {
    TensorMaps& maps = device.kernels.tensor_maps();
    const std::optional<Tensor> before =
        map == nullptr ? std::nullopt : maps.find(std::as_bytes(std::span(map, 1)));
    REPRISE_TRY_CUDA(real(map, address));
    if (before)
      maps.note(*map, {DeviceAddress{reinterpret_cast<uint64_t>(address)}, before->span_bytes});
    return CUDA_SUCCESS;
  });
}

}  // namespace reprise::interceptor::hooks
