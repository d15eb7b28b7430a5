// The application's device allocations. Unless they are left to the driver, they lie in slabs that
// the agent owns, mapped at addresses that stay reserved while the slabs are let go for a snapshot.
#pragma once

#include <map>
#include <vector>

#include "analysis/footprint/allocation_map.h"
#include "interceptor/agent_link.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor {

class Allocations {
 public:
  Allocations(AgentLink& link, const Attachment& attachment)
      : link_(link), attachment_(attachment) {}

  // In the current context.
  CUresult allocate(CUdeviceptr& address, size_t size_bytes);
  // `address` begins an allocation that neither the device nor a save still uses.
  CUresult free(CUdeviceptr address);
  // Tells the profile that the application has begun, or ceased, to use an allocation.
  void note_use(CUdeviceptr address, bool used) const;
  // The context has been destroyed, and with it what was allocated there.
  void forget(CUcontext context);

  // From now on the allocation is saved under `address`. Unless that is its own, it leaves the map,
  // where a run of VirtualMemory stands for it.
  void save_at(CUdeviceptr allocation, CUdeviceptr address);
  void replace_runs(std::span<const DeviceRange> old, std::span<const DeviceRange> runs);

  // Peer access does not reach slabs by itself. Grants it for those of `owner`, now and later.
  CUresult open_to_current_device(CUcontext owner);

  // Of the allocation that begins there, or null if there is none.
  [[nodiscard]] CUcontext context_of(CUdeviceptr address) const;
  [[nodiscard]] const AllocationMap& map() const { return map_; }
  // By address.
  [[nodiscard]] std::vector<msg::Allocation> in_slabs() const;

  // With the device idle.
  Status release();
  Status reacquire(std::span<const msg::DeviceMove> moves);

 private:
  struct Slab {
    msg::Slab shape;
    CUcontext context = nullptr;
    CUdeviceptr start = 0;
    uint64_t reserved_bytes = 0;  // A granule more than is mapped, to keep slabs apart.
    bool mapped = false;
    uint64_t used_bytes = 0;
  };
  struct Allocation {
    uint64_t size_bytes;
    CUcontext context;
    uint64_t slab;  // 0 if it is the driver's.
    CUdeviceptr saved_at;
  };

  CUresult place(CUcontext context, uint64_t size_bytes, Slab*& slab, CUdeviceptr& address);
  // 0 if there is none.
  [[nodiscard]] CUdeviceptr find_gap(const Slab& slab, uint64_t size_bytes,
                                     uint64_t margin_bytes) const;
  void add_to_map(CUdeviceptr address);
  void learn_uuids();
  CUresult add_slab(CUcontext context, uint64_t size_bytes, Slab*& added);
  CUresult map_slab(Slab& slab, bool create);
  [[nodiscard]] CUresult open_to_peers(const Slab& slab) const;
  void remove(std::map<CUdeviceptr, Allocation>::iterator allocation);

  AgentLink& link_;
  const Attachment& attachment_;
  AllocationMap map_;
  std::map<CUdeviceptr, Allocation> allocations_;
  std::map<uint64_t, Slab> slabs_;
  std::multimap<CUcontext, CUdevice> peers_;  // By the context that they may reach.
  uint64_t last_slab_ = 0;
  // By ordinal. Kept, since the driver does not promise to give the new ones after a move.
  std::vector<std::string> uuids_;
};

}  // namespace reprise::interceptor
