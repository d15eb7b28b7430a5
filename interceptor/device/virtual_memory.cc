#include "interceptor/device/virtual_memory.h"

#include <algorithm>

#include "interceptor/device/ranges.h"

namespace reprise::interceptor {

void VirtualMemory::add(Home home, size_t size_bytes, CUcontext context,
                        const CUmemAllocationProp& properties) {
  memories_.emplace(home, Memory{home, size_bytes, context, properties});
}

const VirtualMemory::Mapping* VirtualMemory::at(CUdeviceptr address) const {
  const auto after = mappings_.upper_bound(address);
  if (after == mappings_.begin()) return nullptr;
  const auto& [start, mapping] = *std::prev(after);
  return address - start < mapping.size_bytes ? &mapping : nullptr;
}

CUresult VirtualMemory::retain(CUmemGenericAllocationHandle& handle, CUdeviceptr address) {
  const Mapping* mapping = at(address);
  if (mapping == nullptr) return CUDA_ERROR_INVALID_VALUE;
  handle = mapping->home;
  ++memories_.at(handle).handles;
  return CUDA_SUCCESS;
}

CUresult VirtualMemory::let_go(Home home) {
  const auto memory = memories_.find(home);
  if (memory == memories_.end() || memory->second.handles == 0) return CUDA_ERROR_INVALID_VALUE;
  --memory->second.handles;
  return CUDA_SUCCESS;
}

CUresult VirtualMemory::describe(CUmemAllocationProp& properties, Home home) const {
  if (!memories_.contains(home)) return CUDA_ERROR_INVALID_VALUE;
  properties = memories_.at(home).properties;
  return CUDA_SUCCESS;
}

CUresult VirtualMemory::establish(CUdeviceptr address, Mapping& mapping) const {
  const ScopedContext scope(memories_.at(mapping.home).context);
  CUmemGenericAllocationHandle slab = 0;
  REPRISE_TRY_CUDA(
      REPRISE_CUDA(cuMemRetainAllocationHandle)(&slab, reinterpret_cast<void*>(mapping.home)));
  const CUresult result = driver().cuMemMap(address, mapping.size_bytes, mapping.offset, slab, 0);
  driver().cuMemRelease(slab);
  REPRISE_TRY_CUDA(result);
  mapping.mapped = true;
  for (const auto& [device, grant] : mapping.access) {
    REPRISE_TRY_CUDA(driver().cuMemSetAccess(address, mapping.size_bytes, &grant, 1));
  }
  return CUDA_SUCCESS;
}

CUresult VirtualMemory::map(CUdeviceptr address, size_t size_bytes, size_t offset, Home home) {
  if (!memories_.contains(home)) return CUDA_ERROR_INVALID_VALUE;
  Mapping mapping{size_bytes, offset, home};
  REPRISE_TRY_CUDA(establish(address, mapping));
  mappings_.emplace(address, mapping);
  ++memories_.at(home).mappings;
  return CUDA_SUCCESS;
}

void VirtualMemory::note_access(CUdeviceptr address, size_t size_bytes,
                                std::span<const CUmemAccessDesc> grants) {
  const auto end = mappings_.lower_bound(address + size_bytes);
  for (auto next = mappings_.lower_bound(address); next != end; ++next) {
    for (const CUmemAccessDesc& grant : grants) next->second.access[grant.location.id] = grant;
  }
}

void VirtualMemory::note_unmapped(CUdeviceptr address, size_t size_bytes) {
  const auto end = mappings_.lower_bound(address + size_bytes);
  for (auto next = mappings_.lower_bound(address); next != end; next = mappings_.erase(next)) {
    --memories_.at(next->second.home).mappings;
  }
}

// An index may lead anywhere in its pointer's reservation, so that can hold only one run.
DeviceRange VirtualMemory::run_in(CUdeviceptr start, size_t size_bytes) const {
  DeviceRange run;
  CUcontext context = nullptr;
  const auto end = mappings_.lower_bound(start + size_bytes);
  for (auto next = mappings_.lower_bound(start); next != end; ++next) {
    const auto& [address, mapping] = *next;
    if (mapping.access.empty()) continue;
    const Memory& memory = memories_.at(mapping.home);
    if (context == nullptr) {
      run = range_of(address, 0);
      context = memory.context;
    }
    const auto grant = mapping.access.find(memory.properties.location.id);
    if (address != raw(run.end) || memory.context != context || memory.mappings != 1 ||
        mapping.size_bytes != memory.size_bytes || grant == mapping.access.end() ||
        grant->second.flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
      return {};
    }
    run.end = run.end + mapping.size_bytes;
  }
  return run;
}

bool VirtualMemory::review(FunctionRef<void(DeviceRange)> vacate) {
  std::vector<DeviceRange> runs;
  std::map<Home, CUdeviceptr> in_runs;
  for (const auto& [start, size_bytes] : reservations_) {
    const DeviceRange run = run_in(start, size_bytes);
    if (run.size_bytes() == 0) continue;
    runs.push_back(run);
    const auto end = mappings_.lower_bound(raw(run.end));
    for (auto next = mappings_.lower_bound(raw(run.begin)); next != end; ++next)
      in_runs[next->second.home] = next->first;
  }
  for (auto& [home, memory] : memories_) {
    const auto mapped = in_runs.find(home);
    const CUdeviceptr address = mapped == in_runs.end() ? home : mapped->second;
    if (address == memory.saved_at) continue;
    vacate(range_of(memory.saved_at, memory.size_bytes));
    allocations_.save_at(home, address);
    memory.saved_at = address;
  }
  if (runs == runs_) return false;
  const bool has_shrunk = std::ranges::any_of(runs_, [&](DeviceRange old) {
    return std::ranges::none_of(
        runs, [&](DeviceRange run) { return run.begin <= old.begin && old.end <= run.end; });
  });
  allocations_.replace_runs(runs_, runs);
  runs_ = std::move(runs);
  return has_shrunk;
}

bool VirtualMemory::is_in_run(CUdeviceptr address) const { return overlaps_run(address, 1); }

bool VirtualMemory::overlaps_run(CUdeviceptr address, size_t size_bytes) const {
  return std::ranges::any_of(runs_, [&](DeviceRange run) {
    return address < raw(run.end) &&
           (raw(run.begin) <= address || raw(run.begin) - address < size_bytes);
  });
}

CUresult VirtualMemory::collect(FunctionRef<CUresult(Home)> free) {
  for (auto next = memories_.begin(); next != memories_.end();) {
    const auto memory = next++;
    if (memory->second.handles != 0 || memory->second.mappings != 0) continue;
    REPRISE_TRY_CUDA(free(memory->first));
    memories_.erase(memory);
  }
  return CUDA_SUCCESS;
}

bool VirtualMemory::lives_in(CUcontext context) const {
  return std::ranges::any_of(memories_,
                             [&](const auto& memory) { return memory.second.context == context; });
}

DeviceRange VirtualMemory::as_saved(DeviceRange range) const {
  const Mapping* first = at(raw(range.begin));
  if (first == nullptr) return range;
  if (std::ranges::any_of(runs_, [&](DeviceRange run) {
        return run.begin <= range.begin && range.end <= run.end;
      })) {
    return range;
  }
  if (first != at(raw(range.end) - 1)) return kAllMemory;
  return range_of(memories_.at(first->home).saved_at + first->offset, first->size_bytes);
}

Status VirtualMemory::release() {
  for (auto& [address, mapping] : mappings_) {
    const ScopedContext scope(memories_.at(mapping.home).context);
    REPRISE_TRY(driver().check(driver().cuMemUnmap(address, mapping.size_bytes),
                               "cannot undo the application's cuMemMap"));
    mapping.mapped = false;
  }
  return {};
}

Status VirtualMemory::reacquire() {
  for (auto& [address, mapping] : mappings_) {
    if (mapping.mapped) continue;
    REPRISE_TRY(
        driver().check(establish(address, mapping), "cannot repeat the application's cuMemMap"));
  }
  return {};
}

}  // namespace reprise::interceptor
