// A job's committed checkpoints: their manifests, and the packs that those name.
//
// Wherever a call fails, or the process or the machine dies, every listed checkpoint stays whole.
// One process at a time may call the methods that change the store. Others may read meanwhile, and
// may then find that a checkpoint has just been collected. A Store holds no state but its path.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "checkpoint/store/file_system.h"
#include "checkpoint/store/layout.h"
#include "checkpoint/store/manifest.h"
#include "common/base/result.h"

namespace reprise {

class HostFiles;

struct Collected {
  std::vector<uint64_t> checkpoints;  // Those removed.
  uint64_t packs = 0;
  uint64_t freed_bytes = 0;  // By removing packs, and by compacting others.
};

// Which packs are written again without the chunks that nothing needs.
enum class Compaction { kHalfEmpty, kAll };

// Whether a job could go back to it with nothing but its directory, and without running a kernel.
[[nodiscard]] bool is_anchor(const msg::Manifest& manifest);

struct Damage {
  std::string file;                   // The path of a manifest or a pack.
  std::string problem;                // The first one found in it.
  std::vector<uint64_t> checkpoints;  // Those that cannot be restored because of it, if any.
};

struct Verified {
  std::vector<uint64_t> checkpoints;  // All that were checked, damaged or not.
  std::vector<uint64_t> elsewhere;    // Not checked: they need the local tiers of other hosts.
  uint64_t chunks = 0;                // Each counted once, however many checkpoints name it.
  uint64_t bytes = 0;
  std::vector<Damage> damage;  // One entry for each damaged file.
};

class Store {
 public:
  // Touches nothing. A folder that does not exist is an empty store, made at the first write.
  explicit Store(std::string path, FileSystem& files = real_file_system())
      : layout_(files, std::move(path)) {}
  // Of a running job. `hosts` is null if its local tier is all on this host.
  Store(std::string path, HostFiles* hosts);

  // Durably copies the packs that it names as far as its tier says.
  Status spread(const msg::Manifest& manifest) const;
  // Whether some tier holds every stored chunk of it. They are not read.
  Status check_present(const msg::Manifest& manifest) const;
  // Commits a checkpoint whose packs are synced. Refuses an id that has a manifest already.
  Status publish(const msg::Manifest& manifest) const;
  // Published and not set aside, oldest first. They are not read.
  [[nodiscard]] Result<std::vector<uint64_t>> list() const;
  // Refuses a manifest that is damaged, or of a newer format.
  [[nodiscard]] Result<msg::Manifest> read(uint64_t id) const;

  // Durably hides a checkpoint from list, read and verify, keeping its data.
  Status set_aside(uint64_t id) const;

  // The highest id that was ever published, saved to or reserved here, collected or not. 0 if none.
  [[nodiscard]] Result<uint64_t> highest_id() const;
  // Durably makes highest_id() at least `id`. For ids that may be used without anything being
  // saved.
  Status reserve(uint64_t id) const;

  // Keeps the newest `keep` (at least 1) checkpoints that have their packs, and every manifest
  // newer than the oldest of those, set aside or unreadable; the newest that is not only
  // local, the newest of the job's tier, and the newest anchor; and any of a newer format. Removes
  // the other manifests, and then the chunks that no remaining one can name. No save may be in
  // flight.
  Result<Collected> collect(size_t keep, Compaction compaction = Compaction::kHalfEmpty) const;

  // Checks every byte of the listed manifests, and of each copy of the packs that they name.
  [[nodiscard]] Result<Verified> verify() const;

 private:
  [[nodiscard]] Result<msg::Manifest> read(RecordFile record) const;
  Status move(uint64_t id, Record from, Record to) const;

  StoreLayout layout_;
  HostFiles* hosts_ = nullptr;
};

}  // namespace reprise
