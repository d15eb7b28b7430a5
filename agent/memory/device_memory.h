// The device memory of one rank: slabs that the agent creates and the application imports, and that
// outlive the application.
//
// The driver is loaded, and a device's context made, when the first slab needs them. One thread
// calls these methods; a Saver may run meanwhile, and must be destroyed before this object.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common/base/fd.h"
#include "common/base/result.h"
#include "common/base/types.h"
#include "common/protocol/image.h"

namespace reprise {

class ChunkHasher;
class Device;
class MappedSlab;
class StagingArena;
struct Driver;

struct DeviceChunk {
  DeviceAddress address{};  // In the application's address space.
  uint64_t slab = 0;
  uint64_t offset = 0;  // Within the slab.
  uint32_t size_bytes = 0;
  msg::ChunkHash hash;
  bool regenerable = false;
};

// Device memory as it was at a cut.
struct ChunkTable {
  std::vector<msg::Slab> slabs;
  std::vector<msg::Allocation> allocations;  // By address.
  std::vector<DeviceChunk> chunks;           // Covering the allocations exactly, in their order.
};

enum class HashMethod { kFaster, kHost, kKernel };

// A sixteenth of the memory that this process may use, and at most 4 GiB.
[[nodiscard]] uint64_t default_staging_bytes();

class DeviceMemory {
 public:
  // Saves may pin up to `staging_bytes` of host memory, as waiting applications come to need it.
  explicit DeviceMemory(uint64_t staging_bytes = default_staging_bytes());
  ~DeviceMemory();

  // Makes no context.
  Status start_driver();
  // The UUIDs of all that the driver shows. None where there is no driver.
  [[nodiscard]] std::vector<std::string> visible_devices();
  // Whether the driver starts, and each device that has had a slab still answers.
  Status check_health();
  // A new descriptor for cuMemImportFromShareableHandle. With `create` the slab is made, in place
  // of any that had its id. Without, it must exist with that size and device.
  Result<Fd> open(const msg::Slab& slab, bool create);
  // An unknown id is ignored. A save that still needs the slab fails.
  void free(uint64_t id);
  void clear();
  // By id.
  [[nodiscard]] std::vector<msg::Slab> slabs() const;

  // Hashes every allocation, which nothing may write meanwhile. Refuses allocations that overlap or
  // lie outside their slabs.
  Result<ChunkTable> hash(std::span<const msg::Allocation> allocations,
                          HashMethod method = HashMethod::kFaster);

  // ---- For saving and restoring

  // Makes the set of slabs equal to `slabs`, and returns the ids of those that it kept as they
  // were.
  Result<std::vector<uint64_t>> match(std::span<const msg::Slab> slabs);
  // As hash(), but the hashes are left zero.
  [[nodiscard]] Result<ChunkTable> cut_into_chunks(
      std::span<const msg::Allocation> allocations) const;
  // Zeroes the bytes of these slabs that lie in none of the allocations.
  Status zero_around(std::span<const uint64_t> slabs,
                     std::vector<msg::Allocation> allocations) const;
  // Copies them all at once, each on a stream of its own. For one thread at a time.
  struct Copy {
    const DeviceChunk* chunk;
    std::byte* to;
  };
  Status copy_out(std::span<const Copy> copies) const;
  // Any thread may call this.
  Status copy_in(const DeviceChunk& chunk, const std::byte* from) const;
  // Gets staging ready for a save of all the slabs.
  void expect_saves();
  // There must be a slab, or have been one.
  [[nodiscard]] StagingArena& staging() const;

 private:
  Result<int> ordinal_of(const msg::Slab& slab);
  Result<Device*> device(int ordinal);
  Status create(const msg::Slab& slab);
  [[nodiscard]] Result<std::shared_ptr<MappedSlab>> find(uint64_t id) const;
  [[nodiscard]] Result<std::shared_ptr<MappedSlab>> slab_holding(uint64_t id, uint64_t offset,
                                                                 uint64_t size_bytes) const;

  uint64_t staging_bytes_;
  std::unique_ptr<Driver> driver_;
  std::map<int, std::unique_ptr<Device>> devices_;
  std::map<const Device*, std::unique_ptr<ChunkHasher>> hashers_;
  std::unique_ptr<StagingArena> staging_;
  mutable std::mutex mutex_;  // Guards slabs_.
  std::map<uint64_t, std::shared_ptr<MappedSlab>> slabs_;
};

}  // namespace reprise
