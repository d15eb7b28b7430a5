#include "agent/memory/device_memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <tuple>

#include "agent/memory/chunk_hasher.h"
#include "agent/memory/device.h"
#include "agent/memory/staging_arena.h"
#include "common/base/files.h"

namespace reprise {
namespace {

// The lowest memory.max of this process's control group and of those above it.
uint64_t control_group_limit_bytes() {
  uint64_t lowest = UINT64_MAX;
  const Result<std::string> groups = read_file("/proc/self/cgroup");
  const size_t found = groups ? groups->find("0::/") : std::string::npos;
  if (found == std::string::npos) return lowest;
  const size_t start = groups->find('/', found);
  const std::string group = groups->substr(start, groups->find('\n', start) - start) + "/";
  for (size_t end = 0; end != std::string::npos; end = group.find('/', end + 1)) {
    const Result<std::string> text =
        read_file("/sys/fs/cgroup" + group.substr(0, end) + "/memory.max");
    uint64_t limit = UINT64_MAX;
    if (text) std::from_chars(text->data(), text->data() + text->size(), limit);
    lowest = std::min(lowest, limit);
  }
  return lowest;
}

Status check_disjoint_in_slabs(std::vector<msg::Allocation> allocations) {
  std::sort(allocations.begin(), allocations.end(), [](const auto& a, const auto& b) {
    return std::tie(a.slab, a.offset, a.size_bytes) < std::tie(b.slab, b.offset, b.size_bytes);
  });
  const auto clash =
      std::adjacent_find(allocations.begin(), allocations.end(), [](const auto& a, const auto& b) {
        return a.slab == b.slab && a.offset + a.size_bytes > b.offset;
      });
  if (clash == allocations.end()) return {};
  return Error{fmt::format("two allocations overlap in slab {}", clash->slab)};
}

}  // namespace

uint64_t default_staging_bytes() {
  const uint64_t machine_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(std::min(machine_bytes, control_group_limit_bytes()) / 16, 4 * kGiB);
}

DeviceMemory::DeviceMemory(uint64_t staging_bytes) : staging_bytes_(staging_bytes) {}
DeviceMemory::~DeviceMemory() = default;

Status DeviceMemory::start_driver() {
  if (driver_) return {};
  const Driver driver = REPRISE_TRY(Driver::load());
  REPRISE_TRY(driver.check(driver.cuInit(0), "cannot start the CUDA driver"));
  driver_ = std::make_unique<Driver>(driver);
  return {};
}

std::vector<std::string> DeviceMemory::visible_devices() {
  std::vector<std::string> uuids;
  if (!start_driver()) return uuids;
  CUdevice device = 0;
  for (int ordinal = 0; driver_->cuDeviceGet(&device, ordinal) == CUDA_SUCCESS; ++ordinal)
    uuids.push_back(driver_->uuid_of(device));
  return uuids;
}

Status DeviceMemory::check_health() {
  REPRISE_TRY(start_driver());
  for (const auto& [ordinal, device] : devices_) {
    REPRISE_TRY(driver_->check(device->enter().cuCtxSynchronize(),
                               fmt::format("device {} has failed", ordinal)));
  }
  return {};
}

Result<int> DeviceMemory::ordinal_of(const msg::Slab& slab) {
  REPRISE_TRY(start_driver());
  if (slab.device_uuid.empty()) return slab.device;
  const std::vector<std::string> uuids = visible_devices();
  if (const auto found = std::ranges::find(uuids, slab.device_uuid); found != uuids.end())
    return static_cast<int>(found - uuids.begin());
  return Error{"the agent cannot see the device " + slab.device_uuid,
               "give `reprise run` every GPU that the job uses, in CUDA_VISIBLE_DEVICES",
               Error::Next::kMendSurroundings};
}

Result<Device*> DeviceMemory::device(int ordinal) {
  if (const auto found = devices_.find(ordinal); found != devices_.end())
    return found->second.get();
  std::unique_ptr<Device> opened = REPRISE_TRY(Device::open(*driver_, ordinal));
  Device* device = devices_.emplace(ordinal, std::move(opened)).first->second.get();
  hashers_.emplace(device, std::make_unique<ChunkHasher>(*device));
  if (!staging_) staging_ = std::make_unique<StagingArena>(*device, staging_bytes_);
  return device;
}

Status DeviceMemory::create(const msg::Slab& slab) {
  free(slab.id);
  const Device* owner = REPRISE_TRY(device(REPRISE_TRY(ordinal_of(slab))));
  std::shared_ptr<MappedSlab> mapped = REPRISE_TRY(MappedSlab::create(*owner, slab));
  const std::lock_guard lock(mutex_);
  slabs_.emplace(slab.id, std::move(mapped));
  return {};
}

Result<Fd> DeviceMemory::open(const msg::Slab& slab, bool create) {
  if (create) REPRISE_TRY(this->create(slab));
  const std::shared_ptr<MappedSlab> mapped = REPRISE_TRY(find(slab.id));
  if (mapped->slab() != slab) {
    return Error{fmt::format("slab {} does not have {} bytes on device {}", slab.id,
                             slab.size_bytes, slab.device)};
  }
  Result<Fd> fd = mapped->share();
  if (!fd && create) free(slab.id);
  return fd;
}

void DeviceMemory::free(uint64_t id) {
  decltype(slabs_)::node_type removed;  // Outlives the lock: unmapping can take long.
  const std::lock_guard lock(mutex_);
  removed = slabs_.extract(id);
}

void DeviceMemory::clear() {
  for (const msg::Slab& slab : slabs()) free(slab.id);
}

std::vector<msg::Slab> DeviceMemory::slabs() const {
  const std::lock_guard lock(mutex_);
  std::vector<msg::Slab> slabs;
  slabs.reserve(slabs_.size());
  for (const auto& [id, mapped] : slabs_) slabs.push_back(mapped->slab());
  return slabs;
}

Result<std::vector<uint64_t>> DeviceMemory::match(std::span<const msg::Slab> slabs) {
  std::map<uint64_t, msg::Slab> missing;
  for (const msg::Slab& slab : slabs) {
    if (!missing.emplace(slab.id, slab).second) {
      return Error{fmt::format("slab {} is listed twice", slab.id)};
    }
  }
  std::vector<uint64_t> kept;
  for (const msg::Slab& slab : this->slabs()) {
    if (const auto wanted = missing.find(slab.id);
        wanted != missing.end() && wanted->second == slab) {
      missing.erase(wanted);
      kept.push_back(slab.id);
    } else {
      free(slab.id);
    }
  }
  for (const auto& [id, slab] : missing) REPRISE_TRY(create(slab));
  return kept;
}

Result<std::shared_ptr<MappedSlab>> DeviceMemory::find(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = slabs_.find(id);
  if (found == slabs_.end()) return Error{fmt::format("there is no slab {}", id)};
  return found->second;
}

Result<std::shared_ptr<MappedSlab>> DeviceMemory::slab_holding(uint64_t id, uint64_t offset,
                                                               uint64_t size_bytes) const {
  std::shared_ptr<MappedSlab> mapped = REPRISE_TRY(find(id));
  const uint64_t slab_bytes = mapped->slab().size_bytes;
  if (offset > slab_bytes || size_bytes > slab_bytes - offset) {
    return Error{fmt::format("slab {} has no {} bytes at offset {}", id, size_bytes, offset)};
  }
  return mapped;
}

Result<ChunkTable> DeviceMemory::cut_into_chunks(
    std::span<const msg::Allocation> allocations) const {
  ChunkTable table{.slabs = slabs(), .allocations = {allocations.begin(), allocations.end()}};
  std::sort(table.allocations.begin(), table.allocations.end(), [](const auto& a, const auto& b) {
    return std::tie(a.address, a.size_bytes) < std::tie(b.address, b.size_bytes);
  });
  uint64_t end = 0;
  for (const auto& [address, slab, offset, size_bytes] : table.allocations) {
    REPRISE_TRY(slab_holding(slab, offset, size_bytes));
    if (address < end || address + size_bytes < address) {
      return Error{fmt::format("the allocation at {:#x} overlaps another", address)};
    }
    end = address + size_bytes;
    for (uint64_t done = 0; done < size_bytes; done += kChunkBytes) {
      const auto chunk_bytes =
          static_cast<uint32_t>(std::min<uint64_t>(kChunkBytes, size_bytes - done));
      table.chunks.push_back({DeviceAddress{address + done}, slab, offset + done, chunk_bytes});
    }
  }
  REPRISE_TRY(check_disjoint_in_slabs(table.allocations));
  return table;
}

Result<ChunkTable> DeviceMemory::hash(std::span<const msg::Allocation> allocations,
                                      HashMethod method) {
  ChunkTable table = REPRISE_TRY(cut_into_chunks(allocations));
  for (const auto& [device, hasher] : hashers_) {
    std::vector<DeviceChunk*> chunks;
    std::vector<HashInput> inputs;
    for (DeviceChunk& chunk : table.chunks) {
      const std::shared_ptr<MappedSlab> slab = REPRISE_TRY(find(chunk.slab));
      if (&slab->device() != device) continue;
      chunks.push_back(&chunk);
      inputs.push_back({slab->address() + chunk.offset, chunk.size_bytes});
    }
    if (chunks.empty()) continue;
    const std::vector<msg::ChunkHash> hashes = REPRISE_TRY(hasher->hash(inputs, method));
    for (size_t i = 0; i < chunks.size(); ++i) chunks[i]->hash = hashes[i];
  }
  return table;
}

Status DeviceMemory::zero_around(std::span<const uint64_t> slabs,
                                 std::vector<msg::Allocation> allocations) const {
  std::ranges::sort(allocations, {}, [](const auto& a) { return std::pair(a.slab, a.offset); });
  for (const uint64_t id : slabs) {
    const std::shared_ptr<MappedSlab> slab = REPRISE_TRY(find(id));
    const Driver& driver = slab->device().enter();
    const auto zero = [&](uint64_t from, uint64_t to) -> Status {
      if (from >= to) return {};
      return driver.check(driver.cuMemsetD8Async(slab->address() + from, 0, to - from, nullptr),
                          "cannot clear device memory");
    };
    uint64_t gap = 0;
    for (const auto& used : std::ranges::equal_range(allocations, id, {}, &msg::Allocation::slab)) {
      REPRISE_TRY(zero(gap, used.offset));
      gap = used.offset + used.size_bytes;
    }
    REPRISE_TRY(zero(gap, slab->slab().size_bytes));
    REPRISE_TRY(driver.check(driver.cuStreamSynchronize(nullptr), "cannot clear device memory"));
  }
  return {};
}

Status DeviceMemory::copy_out(std::span<const Copy> copies) const {
  std::vector<std::pair<std::shared_ptr<MappedSlab>, CUstream>> begun;
  const auto begin = [&](const Copy& copy) -> Status {
    const DeviceChunk& chunk = *copy.chunk;
    const auto slab = REPRISE_TRY(slab_holding(chunk.slab, chunk.offset, chunk.size_bytes));
    CUstream stream = REPRISE_TRY(slab->device().copy_stream(begun.size()));
    const Driver& driver = begun.emplace_back(slab, stream).first->device().enter();
    return driver.check(
        driver.cuMemcpyDtoHAsync(copy.to, slab->address() + chunk.offset, chunk.size_bytes, stream),
        "cannot read device memory");
  };
  Status status;
  for (const Copy& copy : copies) {
    if (status) status = begin(copy);
  }
  // Even after a failure, since the space is about to be used again.
  for (const auto& [slab, stream] : begun) {
    const Driver& driver = slab->device().enter();
    const CUresult ended = driver.cuStreamSynchronize(stream);
    if (status) status = driver.check(ended, "cannot read device memory");
  }
  return status;
}

Status DeviceMemory::copy_in(const DeviceChunk& chunk, const std::byte* from) const {
  const auto slab = REPRISE_TRY(slab_holding(chunk.slab, chunk.offset, chunk.size_bytes));
  const Driver& driver = slab->device().enter();
  CUresult result = driver.cuMemcpyHtoD(slab->address() + chunk.offset, from, chunk.size_bytes);
  // From pageable memory the call may return before the bytes have arrived.
  if (result == CUDA_SUCCESS) result = driver.cuStreamSynchronize(nullptr);
  return driver.check(result, "cannot write device memory");
}

void DeviceMemory::expect_saves() {
  uint64_t size_bytes = 0;
  for (const msg::Slab& slab : slabs()) size_bytes += slab.size_bytes;
  if (size_bytes != 0) staging().prepare(size_bytes);
}

StagingArena& DeviceMemory::staging() const {
  REPRISE_CHECK(staging_ != nullptr);
  return *staging_;
}

}  // namespace reprise
