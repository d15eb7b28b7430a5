// Hooks for allocating, copying and filling device memory.
#pragma once

#include <bit>

#include "interceptor/device/operation.h"
#include "interceptor/hooks/real.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor::hooks {

CUresult allocate_rows(CUdeviceptr* address, size_t row_bytes, size_t rows);
CUresult free_allocation(CUdeviceptr address, Issue issue);
CUresult find_allocation(CUdeviceptr* start, size_t* size_bytes, CUdeviceptr address, Issue issue);
CUresult hide_reserve(size_t* free_bytes, size_t* total_bytes, Issue issue);

// Either address may be the host's. `to_host` says that the target surely is.
CUresult submit_copy(const CopyOperation& copy, bool to_host, CUstream stream, bool per_thread,
                     Issue issue);
CUresult submit_pitched_copy(const CUDA_MEMCPY3D& copy, CUstream stream, bool per_thread,
                             Issue issue);
CUresult submit_fill(const FillOperation& fill, CUstream stream, bool per_thread, Issue issue);
// For a call that may carry any bytes to the host.
CUresult exchange(DeviceRange written, CUstream stream, bool per_thread, Issue issue,
                  bool is_copy = false);

inline CUresult allocate(auto /*real*/, CUdeviceptr* address, size_t size_bytes) {
  return allocate_rows(address, size_bytes, 1);
}

inline CUresult allocate_pitched(auto /*real*/, CUdeviceptr* address, size_t* pitch_bytes,
                                 size_t width_bytes, size_t rows, unsigned /*element_bytes*/) {
  constexpr size_t kPitchUnitBytes = 512;
  if (pitch_bytes == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pitch_bytes = round_up(width_bytes, kPitchUnitBytes);
  return allocate_rows(address, *pitch_bytes, rows);
}

inline CUresult deallocate(auto real, CUdeviceptr address) {
  return free_allocation(address, [&] { return real(address); });
}

inline CUresult get_address_range(auto real, CUdeviceptr* start, size_t* size_bytes,
                                  CUdeviceptr address) {
  return find_allocation(start, size_bytes, address,
                         [&] { return real(start, size_bytes, address); });
}

inline CUresult get_memory_info(auto real, size_t* free_bytes, size_t* total_bytes) {
  return hide_reserve(free_bytes, total_bytes, [&] { return real(free_bytes, total_bytes); });
}

inline CUresult copy(auto real, auto to, auto from, size_t size_bytes, auto... stream) {
  return submit_copy({std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), size_bytes},
                     std::is_pointer_v<decltype(to)>, stream_among(stream...), real.per_thread,
                     [&] { return real(to, from, size_bytes, stream...); });
}

inline CUresult fill(auto real, CUdeviceptr to, auto value, size_t count, auto... stream) {
  return submit_fill({to, value, sizeof value, count}, stream_among(stream...), real.per_thread,
                     [&] { return real(to, value, count, stream...); });
}

inline CUresult copy_pitched(auto real, const auto* copy, auto... stream) {
  if (copy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return submit_pitched_copy(in_three_dimensions(*copy), stream_among(stream...), real.per_thread,
                             [&] { return real(copy, stream...); });
}

inline CUresult fill_pitched(auto real, CUdeviceptr to, size_t pitch_bytes, auto value,
                             size_t count, size_t rows, auto... stream) {
  return submit_fill({to, value, sizeof value, count, rows, pitch_bytes}, stream_among(stream...),
                     real.per_thread,
                     [&] { return real(to, pitch_bytes, value, count, rows, stream...); });
}

}  // namespace reprise::interceptor::hooks
