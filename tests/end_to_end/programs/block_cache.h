// An allocator that asks of CUDA what PyTorch's does. It keeps freed blocks, and hands them out
// again with no call to the device. Its memory is segments from cudaMalloc, or one range of
// addresses that it fills a page at a time.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <map>

#include "tests/end_to_end/programs/program.h"

// As PyTorch finds it: through the runtime, at a fixed version.
#define DRIVER(name) driver_function<decltype(name)>(#name)

template <typename Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault));
  return reinterpret_cast<Function*>(found);
}

class BlockCache {
 public:
  static constexpr size_t kPageBytes = 2 << 20;

  explicit BlockCache(bool expandable) {
    if (!expandable) return;
    cudaDeviceProp device{};
    CHECK(cudaGetDevice(&kind_.location.id));
    CHECK(cudaGetDeviceProperties(&device, kind_.location.id));
    kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    kind_.requestedHandleTypes =
        has_fabric() ? CU_MEM_HANDLE_TYPE_FABRIC : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    const size_t size_bytes = whole_pages(device.totalGlobalMem / 8 * 9);
    CUdeviceptr start = 0;
    CHECK(DRIVER(cuMemAddressReserve)(&start, size_bytes, 0, 0, 0));
    segments_[start] = size_bytes;
    is_expandable_ = true;
  }

  uint32_t* take(size_t words) {
    const size_t size_bytes = (words * sizeof(uint32_t) + 511) / 512 * 512;
    CUdeviceptr start = find_gap(size_bytes);
    // A capture in the global mode would forbid what follows.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    if (start == 0) {
      CHECK(cudaMalloc(reinterpret_cast<void**>(&start), whole_pages(size_bytes)));
      segments_[start] = whole_pages(size_bytes);
    }
    if (is_expandable_) map_pages(start / kPageBytes * kPageBytes, start + size_bytes);
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    blocks_[start] = size_bytes;
    return reinterpret_cast<uint32_t*>(start);
  }

  // Work that uses it may still be queued.
  void give_back(uint32_t* block) { blocks_.erase(reinterpret_cast<CUdeviceptr>(block)); }

  // As torch.cuda.empty_cache().
  void empty(cudaStream_t stream) {
    CHECK(cudaStreamSynchronize(stream));
    for (auto next = pages_.begin(); next != pages_.end();) {
      const auto page = next++;
      if (is_used(page->first, kPageBytes)) continue;
      CHECK(DRIVER(cuMemUnmap)(page->first, kPageBytes));
      CHECK(DRIVER(cuMemRelease)(page->second));
      pages_.erase(page);
    }
    for (auto next = segments_.begin(); !is_expandable_ && next != segments_.end();) {
      const auto segment = next++;
      if (is_used(segment->first, segment->second)) continue;
      CHECK(cudaFree(reinterpret_cast<void*>(segment->first)));
      segments_.erase(segment);
    }
  }

 private:
  static size_t whole_pages(size_t size_bytes) {
    return (size_bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  }

  bool has_fabric() const {
    CUmemAllocationProp kind = kind_;
    kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_FABRIC;
    size_t granule = 0;
    CUmemGenericAllocationHandle handle = 0;
    CUmemFabricHandle exported{};
    CHECK(DRIVER(cuMemGetAllocationGranularity)(&granule, &kind,
                                                CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    if (DRIVER(cuMemCreate)(&handle, granule, &kind, 0) != CUDA_SUCCESS) return false;
    const CUresult result =
        DRIVER(cuMemExportToShareableHandle)(&exported, handle, CU_MEM_HANDLE_TYPE_FABRIC, 0);
    CHECK(DRIVER(cuMemRelease)(handle));
    return result == CUDA_SUCCESS;
  }

  CUdeviceptr find_gap(size_t size_bytes) const {
    for (const auto& [start, segment_bytes] : segments_) {
      const CUdeviceptr end = start + segment_bytes;
      CUdeviceptr gap = start;
      for (auto next = blocks_.lower_bound(start);
           next != blocks_.end() && next->first < std::min(end, gap + size_bytes); ++next) {
        gap = next->first + next->second;
      }
      if (gap + size_bytes <= end) return gap;
    }
    return 0;
  }

  bool is_used(CUdeviceptr start, size_t size_bytes) const {
    return std::any_of(blocks_.begin(), blocks_.end(), [&](const auto& block) {
      return block.first < start + size_bytes && start < block.first + block.second;
    });
  }

  void map_pages(CUdeviceptr begin, CUdeviceptr end) {
    bool has_grown = false;
    for (CUdeviceptr page = begin; page < end; page += kPageBytes) {
      if (pages_.count(page) != 0) continue;
      CHECK(DRIVER(cuMemCreate)(&pages_[page], kPageBytes, &kind_, 0));
      CHECK(DRIVER(cuMemMap)(page, kPageBytes, 0, pages_[page], 0));
      has_grown = true;
    }
    const CUmemAccessDesc access{kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (has_grown) CHECK(DRIVER(cuMemSetAccess)(begin, whole_pages(end - begin), &access, 1));
  }

  bool is_expandable_ = false;
  CUmemAllocationProp kind_{};
  std::map<CUdeviceptr, size_t> segments_;
  std::map<CUdeviceptr, size_t> blocks_;  // In use.
  std::map<CUdeviceptr, CUmemGenericAllocationHandle> pages_;
};
