// The application's own virtual memory management, where the agent holds device memory.
//
// What cuMemCreate makes is one of our allocations, at an address that the application never sees:
// its home, which is also its handle. So it is saved whether or not it is mapped. The application's
// mappings are aliases of it, outside the AllocationMap: a launch that touches one is unknown.
#pragma once

#include <map>
#include <span>

#include "common/base/types.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

class VirtualMemory {
 public:
  using Home = CUdeviceptr;

  void add(Home home, CUcontext context, const CUmemAllocationProp& properties);
  CUresult retain(CUmemGenericAllocationHandle& handle, CUdeviceptr address);
  CUresult let_go(Home home);
  CUresult describe(CUmemAllocationProp& properties, Home home) const;

  CUresult map(CUdeviceptr address, size_t size_bytes, size_t offset, Home home);
  // After the driver has done it.
  void note_access(CUdeviceptr address, size_t size_bytes, std::span<const CUmemAccessDesc> grants);
  void note_unmapped(CUdeviceptr address, size_t size_bytes);
  // Calls `free` with each home that has neither a handle nor a mapping, and forgets it.
  CUresult collect(FunctionRef<CUresult(Home)> free);

  [[nodiscard]] bool any() const { return !mappings_.empty(); }
  [[nodiscard]] bool is_mapped(CUdeviceptr address) const { return at(address) != nullptr; }
  [[nodiscard]] bool lives_in(CUcontext context) const;
  // A range that holds every address by which a save knows these bytes.
  [[nodiscard]] DeviceRange as_saved(DeviceRange range) const;

  // With the device idle, and the homes mapped.
  Status release();
  Status reacquire();

 private:
  struct Memory {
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

  std::map<Home, Memory> memories_;
  std::map<CUdeviceptr, Mapping> mappings_;
};

}  // namespace reprise::interceptor
