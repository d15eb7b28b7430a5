// Compaction, compression and tiers.
#include "checkpoint/store/envelope.h"
#include "tests/store/stored_job.h"

namespace reprise {
namespace {

using enum msg::Tier;

class Packs : public StoreTest {
 protected:
  uint64_t disk_bytes() {
    uint64_t total = 0;
    for (const auto& [pack, copies] : must(job.layout.packs())) {
      for (const std::string& path : copies) total += files.contents(path).size();
    }
    return total;
  }
  void lose_node(uint64_t rank) {
    const std::string folder = job.layout.node_folder(rank) + "/";
    for (const std::string& name : must(files.list(job.layout.node_folder(rank))))
      must(files.remove(folder + name));
  }
};

TEST_F(Packs, AHalfEmptyOneIsCompactedAndAnOpenOneStaysReadable) {
  job.changing_bytes = 5000;
  commit_up_to(2);
  const msg::ChunkRef old = chunks_of(must(store.read(1)).ranks[0]).back();
  PackReader early(job.layout);
  must(early.check_present(old));
  EXPECT_EQ(must(store.collect(1)).freed_bytes, 2 * 5000);
  EXPECT_LT(disk_bytes(), 2 * 5000 + 2000);
  must(early.read(old));
  must(job.load(2));
  must(job.commit(3));
  EXPECT_EQ(job.cuts_of_packs(), (Ids{1, 2, 3}));
  EXPECT_TRUE(must(store.verify()).damage.empty());
}

// Each checkpoint leaves a small chunk for good, beside a large one that the next replaces.
TEST_F(Packs, DiskUseIsBoundedOverAThousandCheckpoints) {
  std::vector<msg::ChunkRef> lasting(50);
  uint64_t most_bytes = 0;
  for (uint64_t id = 1; id <= 1000; ++id) {
    PackWriter packs(job.layout, id, 0);
    const auto add = [&](const Bytes& bytes) { return must(packs.add(hash_chunk(bytes), bytes)); };
    const msg::ChunkRef passing = add(random_bytes(id, 20'000));
    lasting[id % lasting.size()] = add(random_bytes(~id, 100));
    must(packs.finish());
    msg::StoredFile file{"state", lasting};
    std::erase(file.chunks, msg::ChunkRef{});
    file.chunks.push_back(passing);
    must(store.publish({.checkpoint = id, .ranks = {{.files = {file}}}}));
    must(store.collect(2));
    most_bytes = std::max(most_bytes, disk_bytes());
  }
  EXPECT_LT(most_bytes, 2 * 20'000 + 52 * 400);
  EXPECT_TRUE(must(store.verify()).damage.empty());
}

TEST(RealPacks, AreCompressedOnlyWhereThatPaysAndReadBack) {
  const TemporaryFolder folder;
  const StoreLayout layout(real_file_system(), folder / "store");
  PackWriter packs(layout, 1, 0);
  std::vector<std::pair<msg::ChunkRef, Bytes>> written;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Bytes bytes = random_bytes(seed, kMiB - seed);
    const bool sparse = seed % 3 == 0;
    if (sparse) std::fill(bytes.begin() + 999, bytes.end(), std::byte{0});
    written.emplace_back(must(packs.add(hash_chunk(bytes), bytes)), bytes);
    EXPECT_EQ(written.back().first.packed_bytes != 0, sparse);
  }
  must(packs.finish());
  for (const bool direct : {false, true}) {
    PackReader reader(layout, direct);
    for (const auto& [chunk, bytes] : written)
      EXPECT_TRUE(std::ranges::equal(must(reader.read(chunk)), bytes));
  }
}

TEST_F(Packs, EachTierSurvivesWhatItIsFor) {
  job.add_local_tier();
  must(job.commit(1, kLocal));
  must(job.commit(2, kJob));
  must(job.commit(3, kPartner));
  must(job.commit(4, kLocal));
  lose_node(0);
  EXPECT_FALSE(store.check_present(must(store.read(4))));
  must(job.load(3));
  lose_node(1);
  EXPECT_FALSE(job.load(3));
  must(job.load(2));
  for (const Damage& damage : must(store.verify()).damage)
    EXPECT_EQ(std::ranges::count(damage.checkpoints, 2), 0);
}

TEST_F(Packs, ADamagedCopyIsFoundAndPassedOver) {
  job.add_local_tier();
  must(job.commit(1, kPartner));
  const std::string path = must(job.layout.packs()).begin()->second.front();
  files.contents(path)[0] ^= std::byte{1};
  must(job.load(1));
  const std::vector<Damage> damage = must(store.verify()).damage;
  ASSERT_EQ(damage.size(), 1);
  EXPECT_EQ(std::pair(damage[0].file, damage[0].checkpoints), std::pair(path, Ids{}));
}

TEST_F(Packs, OneInTheJobDirectoryAndOneWithoutARecipeAreAlwaysKept) {
  job.add_local_tier();
  commit_up_to(2);
  for (const uint64_t id : {3, 4}) {
    job.base = must(job.save(id));
    job.base.ranks[1].recipe_operations = 5;
    must(store.publish(job.base));
  }
  for (const uint64_t id : {5, 6}) must(job.commit(id, kPartner));
  must(store.collect(1));
  EXPECT_EQ(must(store.list()), (Ids{2, 4, 6}));
  // So is the newest that outlives a node.
  for (const uint64_t id : {7, 8}) must(job.commit(id, kLocal));
  must(store.collect(1));
  EXPECT_EQ(must(store.list()), (Ids{2, 4, 6, 8}));
  must(job.load(2));
}

TEST_F(Packs, ACheckpointThatHasLostOneTakesNoOthersPlace) {
  commit_up_to(3);
  files.contents(pack_path(3)).resize(5);
  EXPECT_EQ(must(store.collect(1)).checkpoints, Ids{1});
}

TEST_F(Packs, TheFirstFormatIsStillRead) {
  commit_up_to(1);
  files.contents(manifest_path(1)) = seal(msg::encode(job.base), 1);
  must(job.load(1));
}

}  // namespace
}  // namespace reprise
