// A small job's checkpoints, made as agents and the coordinator make them.
#pragma once

#include <algorithm>

#include "checkpoint/store/pack.h"
#include "checkpoint/store/store.h"
#include "tests/store/memory_file_system.h"
#include "tests/store/support.h"

namespace reprise {

using Ids = std::vector<uint64_t>;
using Names = MemoryFileSystem::Names;

// A store of checkpoints whose two ranks each have one chunk that never changes, and one that does.
struct Job {
  explicit Job(FileSystem& files, const std::string& path = "/store")
      : layout(files, path), store(path, files) {}

  [[nodiscard]] std::vector<Bytes> state(uint64_t id, uint32_t rank) const {
    return {random_bytes(rank, 40), random_bytes(100 * id + rank, changing_bytes)};
  }

  Result<msg::Manifest> save(uint64_t id, msg::Tier tier = msg::Tier::kJob) {
    msg::Manifest manifest{
        .checkpoint = id, .epoch = 7, .created_unix_nanoseconds = 9, .tier = tier};
    for (uint32_t rank = 0; rank < 2; ++rank) {
      PackWriter packs(layout, id, rank, tier != msg::Tier::kJob);
      if (!base.ranks.empty()) packs.reuse(base.ranks[rank]);
      msg::StoredFile file{.name = "state"};
      for (const Bytes& bytes : state(id, rank)) {
        const msg::ChunkRef* held = packs.find(hash_chunk(bytes));
        file.chunks.push_back(held ? *held : REPRISE_TRY(packs.add(hash_chunk(bytes), bytes)));
      }
      REPRISE_TRY(packs.finish());
      manifest.ranks.push_back({.files = {file}});
    }
    return manifest;
  }

  Status commit(uint64_t id, msg::Tier tier = msg::Tier::kJob) {
    const msg::Manifest manifest = REPRISE_TRY(save(id, tier));
    REPRISE_TRY(store.spread(manifest));
    REPRISE_TRY(store.publish(manifest));
    base = manifest;
    return {};
  }

  [[nodiscard]] Status load(uint64_t id) const {
    const msg::Manifest manifest = REPRISE_TRY(store.read(id));
    PackReader packs(layout);
    for (uint32_t rank = 0; rank < 2; ++rank) {
      std::vector<Bytes> loaded;
      for (const msg::ChunkRef& chunk : chunks_of(manifest.ranks.at(rank))) {
        const ByteView bytes = REPRISE_TRY(packs.read(chunk));
        loaded.emplace_back(bytes.begin(), bytes.end());
      }
      EXPECT_TRUE(loaded == state(id, rank)) << "checkpoint " << id << " is silently wrong";
    }
    return {};
  }

  [[nodiscard]] Ids cuts_of_packs() const {
    Ids cuts;
    for (const auto& [pack, copies] : must(layout.packs())) cuts.push_back(PackId::of(pack).cut);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  void add_local_tier() const {
    must(layout.make_folders());
    must(layout.files().make_directory(layout.local_link()));
    must(layout.sync(layout.pack_folder()));
  }

  size_t changing_bytes = 24;
  StoreLayout layout;
  Store store;
  msg::Manifest base;
};

class StoreTest : public testing::Test {
 protected:
  void commit_up_to(uint64_t last) {
    for (uint64_t id = 1; id <= last; ++id) must(job.commit(id));
  }
  std::string manifest_path(uint64_t id) const {
    return job.layout.path_of({id, Record::kPublished});
  }
  std::string pack_path(uint64_t cut) const {
    return job.layout.pack_path(must(PackId{cut}.word()));
  }

  MemoryFileSystem files;
  Job job{files};
  const Store& store = job.store;
};

}  // namespace reprise
