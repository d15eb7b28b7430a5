#include "interceptor/device/allocations.h"

#include <algorithm>

#include "common/protocol/device_move.h"
#include "interceptor/device/ranges.h"
#include "interceptor/profile/profiler.h"

namespace reprise::interceptor {
namespace {

constexpr uint64_t kAlignmentBytes = 512;  // As the driver's own allocations.
// Smaller allocations share a slab of one granule. Larger ones have a slab each, so that freeing
// them gives the memory back.
constexpr uint64_t kMostSharedBytes = kMiB;
// More than any device holds, and small enough to round up without overflow.
constexpr uint64_t kMostBytes = uint64_t{1} << 56;

}  // namespace

CUresult Allocations::allocate(CUdeviceptr& address, size_t size_bytes) {
  CUcontext context = current_context();
  Slab* slab = nullptr;
  // The driver words its own refusals best.
  if (attachment_.settings().save == msg::SaveMode::kDriver || context == nullptr ||
      size_bytes == 0 || size_bytes > kMostBytes) {
    REPRISE_TRY_CUDA(driver().cuMemAlloc(&address, size_bytes));
    if (size_bytes == 0) return CUDA_SUCCESS;
  } else {
    REPRISE_TRY_CUDA(place(context, round_up(size_bytes, kAlignmentBytes), slab, address));
    slab->used_bytes += round_up(size_bytes, kAlignmentBytes);
  }
  allocations_[address] = {size_bytes, context, slab == nullptr ? 0 : slab->shape.id, address};
  add_to_map(address);
  note_use(address, true);
  return CUDA_SUCCESS;
}

void Allocations::add_to_map(CUdeviceptr address) {
  const Allocation& allocation = allocations_.at(address);
  const DeviceRange range = range_of(address, allocation.size_bytes);
  if (allocation.slab == 0) return map_.add(range);
  // Kernels do read a little past a buffer. All of a slab is mapped, so there that is harmless.
  const Slab& slab = slabs_.at(allocation.slab);
  map_.add(range, range_of(slab.start, slab.shape.size_bytes));
}

void Allocations::save_at(CUdeviceptr allocation, CUdeviceptr address) {
  note_use(allocation, false);
  allocations_.at(allocation).saved_at = address;
  address == allocation ? add_to_map(allocation) : map_.remove(DeviceAddress{allocation});
  note_use(allocation, true);
}

void Allocations::replace_runs(std::span<const DeviceRange> old,
                               std::span<const DeviceRange> runs) {
  for (const DeviceRange run : old) map_.remove(run.begin);
  for (const DeviceRange run : runs) map_.add(run);
}

void Allocations::note_use(CUdeviceptr address, bool used) const {
  const Allocation& allocation = allocations_.at(address);
  note_effect(attachment_, used ? msg::EffectKind::kAllocate : msg::EffectKind::kFree,
              range_of(allocation.saved_at, allocation.size_bytes));
}

// A pointer to where one allocation ends and the next begins could mean either, which leaves an
// index from it unbounded. So allocations keep apart, unless that would take another slab.
CUresult Allocations::place(CUcontext context, uint64_t size_bytes, Slab*& slab,
                            CUdeviceptr& address) {
  if (size_bytes <= kMostSharedBytes) {
    for (const uint64_t margin_bytes : {kAlignmentBytes, uint64_t{0}}) {
      for (auto& [id, candidate] : slabs_) {
        if (candidate.context != context || candidate.shape.size_bytes > 2 * kMostSharedBytes)
          continue;
        if (const CUdeviceptr gap = find_gap(candidate, size_bytes, margin_bytes)) {
          slab = &candidate;
          address = gap;
          return CUDA_SUCCESS;
        }
      }
    }
  }
  REPRISE_TRY_CUDA(add_slab(context, size_bytes, slab));
  address = slab->start;
  return CUDA_SUCCESS;
}

CUdeviceptr Allocations::find_gap(const Slab& slab, uint64_t size_bytes,
                                  uint64_t margin_bytes) const {
  if (slab.used_bytes + size_bytes > slab.shape.size_bytes) return 0;
  const CUdeviceptr end = slab.start + slab.shape.size_bytes;
  CUdeviceptr gap = slab.start;
  for (auto next = allocations_.lower_bound(gap);
       next != allocations_.end() && next->first < std::min(end, gap + size_bytes + margin_bytes);
       ++next) {
    gap = next->first + round_up(next->second.size_bytes, kAlignmentBytes) + margin_bytes;
  }
  return gap + size_bytes <= end ? gap : 0;
}

CUresult Allocations::add_slab(CUcontext context, uint64_t size_bytes, Slab*& added) {
  CUdevice device = 0;
  REPRISE_TRY_CUDA(driver().cuCtxGetDevice(&device));
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  size_t granule = 0;
  REPRISE_TRY_CUDA(
      driver().cuMemGetAllocationGranularity(&granule, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  learn_uuids();
  Slab slab{.shape = {++last_slab_, device, round_up(size_bytes, granule), uuids_.at(device)},
            .context = context,
            .reserved_bytes = round_up(size_bytes, granule) + granule};
  REPRISE_TRY_CUDA(driver().cuMemAddressReserve(&slab.start, slab.reserved_bytes, 0, 0, 0));
  if (const CUresult mapped = map_slab(slab, true); mapped != CUDA_SUCCESS) {
    driver().cuMemAddressFree(slab.start, slab.reserved_bytes);
    link_.send(msg::FreeSlab{slab.shape.id});
    return mapped;
  }
  added = &(slabs_[slab.shape.id] = slab);
  return CUDA_SUCCESS;
}

void Allocations::learn_uuids() {
  int devices = 0;
  if (!uuids_.empty() || driver().cuDeviceGetCount(&devices) != CUDA_SUCCESS) return;
  for (int ordinal = 0; ordinal < devices; ++ordinal) uuids_.push_back(driver().uuid_of(ordinal));
}

CUresult Allocations::map_slab(Slab& slab, bool create) {
  const AgentLink::Answer answer = link_.ask(msg::OpenSlab{.slab = slab.shape, .create = create});
  REPRISE_TRY_CUDA(static_cast<CUresult>(answer.reply.status));
  REPRISE_TRY_CUDA(
      map_shared(driver(), answer.fd.get(), slab.start, slab.shape.size_bytes, slab.shape.device));
  const CUresult opened = open_to_peers(slab);
  slab.mapped = opened == CUDA_SUCCESS;
  if (!slab.mapped) driver().cuMemUnmap(slab.start, slab.shape.size_bytes);
  return opened;
}

CUresult Allocations::open_to_peers(const Slab& slab) const {
  for (const auto& [owner, peer] : peers_) {
    if (owner != slab.context) continue;
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    REPRISE_TRY_CUDA(driver().cuMemSetAccess(slab.start, slab.shape.size_bytes, &access, 1));
  }
  return CUDA_SUCCESS;
}

CUresult Allocations::open_to_current_device(CUcontext owner) {
  CUdevice device = 0;
  REPRISE_TRY_CUDA(driver().cuCtxGetDevice(&device));
  const decltype(peers_)::value_type peer{owner, device};
  if (std::ranges::find(peers_, peer) != peers_.end()) return CUDA_SUCCESS;
  peers_.insert(peer);
  for (const auto& [id, slab] : slabs_) REPRISE_TRY_CUDA(open_to_peers(slab));
  return CUDA_SUCCESS;
}

CUcontext Allocations::context_of(CUdeviceptr address) const {
  const auto found = allocations_.find(address);
  return found == allocations_.end() ? nullptr : found->second.context;
}

CUresult Allocations::free(CUdeviceptr address) {
  const auto allocation = allocations_.find(address);
  if (allocation->second.slab == 0) REPRISE_TRY_CUDA(driver().cuMemFree(address));
  remove(allocation);
  return CUDA_SUCCESS;
}

void Allocations::forget(CUcontext context) {
  peers_.erase(context);
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const auto allocation = next++;
    if (allocation->second.context == context) remove(allocation);
  }
}

void Allocations::remove(std::map<CUdeviceptr, Allocation>::iterator allocation) {
  const auto [address, gone] = *allocation;
  note_use(address, false);
  allocations_.erase(allocation);
  map_.remove(DeviceAddress{address});
  if (gone.slab == 0) return;
  Slab& slab = slabs_.at(gone.slab);
  slab.used_bytes -= round_up(gone.size_bytes, kAlignmentBytes);
  if (slab.used_bytes != 0) return;
  driver().cuMemUnmap(slab.start, slab.shape.size_bytes);
  driver().cuMemAddressFree(slab.start, slab.reserved_bytes);
  link_.send(msg::FreeSlab{gone.slab});
  slabs_.erase(gone.slab);
}

std::vector<msg::Allocation> Allocations::in_slabs() const {
  std::vector<msg::Allocation> all;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.slab == 0) continue;
    all.push_back({.address = allocation.saved_at,
                   .slab = allocation.slab,
                   .offset = address - slabs_.at(allocation.slab).start,
                   .size_bytes = allocation.size_bytes});
  }
  std::ranges::sort(all, {}, &msg::Allocation::address);
  return all;
}

Status Allocations::release() {
  learn_uuids();
  for (auto& [id, slab] : slabs_) {
    const ScopedContext scope(slab.context);
    REPRISE_TRY(driver().check(driver().cuMemUnmap(slab.start, slab.shape.size_bytes),
                               "cannot unmap device memory"));
    slab.mapped = false;
  }
  return {};
}

Status Allocations::reacquire(std::span<const msg::DeviceMove> moves) {
  for (std::string& uuid : uuids_) follow(moves, uuid);
  for (auto& [id, slab] : slabs_) {
    follow(moves, slab.shape.device_uuid);
    if (slab.mapped) continue;
    const ScopedContext scope(slab.context);
    REPRISE_TRY(driver().check(map_slab(slab, false), "cannot map device memory again"));
  }
  return {};
}

}  // namespace reprise::interceptor
