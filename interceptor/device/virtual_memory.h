// The application's own virtual memory management, where the agent holds device memory.
//
// What cuMemCreate makes is one of our allocations, at an address that the application never sees:
// its home, which is also its handle. So it is saved whether or not it is mapped.
//
// The usable mappings of a reservation are a run if they have no gap between them, can all be
// written, and each is the whole of a memory that is mapped nowhere else. A run is one allocation
// to footprints, and its memories are saved under their addresses in it. Other mappings are aliases
// of homes, outside the AllocationMap: a launch that touches one is unknown.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/base/types.h"
#include "interceptor/device/allocations.h"

namespace reprise::interceptor {

class VirtualMemory {
 public:
  using Home = CUdeviceptr;

  explicit VirtualMemory(Allocations& allocations) : allocations_(allocations) {}

  void note_reserved(CUdeviceptr start, size_t size_bytes) { reservations_[start] = size_bytes; }
  void note_unreserved(CUdeviceptr start) { reservations_.erase(start); }

  void add(Home home, size_t size_bytes, CUcontext context, const CUmemAllocationProp& properties);
  CUresult retain(CUmemGenericAllocationHandle& handle, CUdeviceptr address);
  CUresult let_go(Home home);
  CUresult describe(CUmemAllocationProp& properties, Home home) const;

  CUresult map(CUdeviceptr address, size_t size_bytes, size_t offset, Home home);
  // After the driver has done it.
  void note_access(CUdeviceptr address, size_t size_bytes, std::span<const CUmemAccessDesc> grants);
  void note_unmapped(CUdeviceptr address, size_t size_bytes);
  // After any of those three, with no region open. Finds the runs, and calls `vacate` with each
  // range that is about to lose its memory. True if an address has ceased to be in a run.
  [[nodiscard]] bool review(FunctionRef<void(DeviceRange)> vacate);
  // Calls `free` with each home that has neither a handle nor a mapping, and forgets it.
  CUresult collect(FunctionRef<CUresult(Home)> free);

  [[nodiscard]] bool any() const { return !mappings_.empty(); }
  [[nodiscard]] bool is_mapped(CUdeviceptr address) const { return at(address) != nullptr; }
  [[nodiscard]] bool is_in_run(CUdeviceptr address) const;
  [[nodiscard]] bool overlaps_run(CUdeviceptr address, size_t size_bytes) const;
  [[nodiscard]] bool lives_in(CUcontext context) const;
  // A range that holds every address by which a save knows these bytes.
  [[nodiscard]] DeviceRange as_saved(DeviceRange range) const;

  // With the device idle, and the homes mapped.
  Status release();
  Status reacquire();

 private:
  struct Memory {
    CUdeviceptr saved_at;
    size_t size_bytes;
    CUcontext context;
    CUmemAllocationProp properties;
    int handles = 1;
    int mappings = 0;
  };
  struct Mapping {
    size_t size_bytes;
    size_t offset;
    Home home;
    std::map<int, CUmemAccessDesc> access;  // By device.
    bool mapped = false;
  };

  [[nodiscard]] const Mapping* at(CUdeviceptr address) const;
  CUresult establish(CUdeviceptr address, Mapping& mapping) const;
  // Empty if the reservation has none.
  [[nodiscard]] DeviceRange run_in(CUdeviceptr start, size_t size_bytes) const;

  Allocations& allocations_;
  std::map<CUdeviceptr, size_t> reservations_;
  std::vector<DeviceRange> runs_;  // By address.
  std::map<Home, Memory> memories_;
  std::map<CUdeviceptr, Mapping> mappings_;
};

}  // namespace reprise::interceptor
