#include "checkpoint/store/store.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "checkpoint/store/envelope.h"
#include "tests/store/stored_job.h"

namespace reprise {
namespace {

TEST(RealStore, KeepsWhatWasPublishedAndLeavesOtherFilesAlone) {
  const TemporaryFolder folder;
  Job job(real_file_system(), folder / "store");
  EXPECT_EQ(must(job.store.list()), Ids{});
  EXPECT_EQ(must(job.store.collect(1)).packs, 0);
  for (const uint64_t id : {1, 2, 3}) must(job.commit(id));
  const std::vector<std::string> strangers = {folder / "store/packs/2-0-0.pack",
                                              folder / "store/manifests/00000001.manifest~"};
  for (const std::string& path : strangers) must(publish_file(path, bytes_of("mine")));
  EXPECT_EQ(must(job.store.collect(1)).checkpoints, (Ids{1, 2}));
  EXPECT_TRUE(must(job.store.read(3)) == job.base);
  must(job.load(3));
  EXPECT_TRUE(must(job.store.verify()).damage.empty());
  for (const std::string& path : strangers) EXPECT_EQ(must(read_file(path)), "mine");
}

// Makes checkpoints in every tier, and returns the last one that was committed before anything
// failed.
constexpr std::array kTiers{msg::Tier::kJob, msg::Tier::kLocal, msg::Tier::kPartner,
                            msg::Tier::kJob};

uint64_t run_until_failure(Job& job) {
  for (uint64_t id = 1; id <= kTiers.size(); ++id) {
    if (!job.commit(id, kTiers[id - 1])) return id - 1;
    if (!job.store.collect(1, Compaction::kAll)) return id;
  }
  return kTiers.size();
}

void expect_usable(Job& job, uint64_t committed) {
  const Ids listed = must(job.store.list());
  EXPECT_GE(listed.empty() ? 0 : listed.back(), committed);
  for (const uint64_t id : listed) must(job.load(id));
  job.base = listed.empty() ? msg::Manifest{} : must(job.store.read(listed.back()));
  const uint64_t next = must(job.store.highest_id()) + 1;
  must(job.commit(next));
  must(job.store.collect(1));
  EXPECT_EQ(must(job.store.list()), Ids{next});
  must(job.load(next));
}

// Fails `failures` calls from each one on in turn, and then perhaps the power.
void fail_at_every_call(int failures, std::optional<Names> power_loss) {
  for (int first = 0;; ++first) {
    SCOPED_TRACE(first);
    MemoryFileSystem files;
    Job job(files);
    job.add_local_tier();
    int calls = 0;
    files.before = [&](std::string_view) -> Status {
      const int since = calls++ - first;
      if (since >= 0 && since < failures) return Error{"injected"};
      return {};
    };
    const uint64_t committed = run_until_failure(job);
    files.before = nullptr;
    if (power_loss) files.lose_power(*power_loss);
    expect_usable(job, committed);
    if (calls > first) continue;
    EXPECT_EQ(committed, kTiers.size());  // Nothing failed: every call has had its turn.
    return;
  }
}

TEST(StoreFailure, OneFailedCallLosesNothing) { fail_at_every_call(1, std::nullopt); }

TEST(StoreFailure, AKillAtAnyCallLosesNothing) { fail_at_every_call(INT_MAX, std::nullopt); }

TEST(StoreFailure, APowerLossAtAnyCallLosesNothing) {
  for (const Names names :
       {Names::kLost, Names::kKept, Names::kOddOnesKept, Names::kEvenOnesKept}) {
    fail_at_every_call(INT_MAX, names);
  }
}

TEST_F(StoreTest, UnchangedChunksAreNotStoredAgain) {
  commit_up_to(3);
  const Verified verified = must(store.verify());
  EXPECT_EQ(verified.checkpoints, (Ids{1, 2, 3}));
  EXPECT_EQ(verified.bytes, 2 * (40 + 3 * 24));
  EXPECT_EQ(verified.chunks, 2 * (1 + 3));
}

TEST_F(StoreTest, ChunksOfALostPackAreStoredAgain) {
  commit_up_to(1);
  must(files.remove(pack_path(1)));
  must(job.commit(2));
  must(job.load(2));
}

TEST_F(StoreTest, EveryFlippedByteAndEveryTruncationIsFound) {
  commit_up_to(1);
  for (const std::string& path : {manifest_path(1), pack_path(1)}) {
    const Bytes whole = files.contents(path);
    for (size_t i = 0; i < 2 * whole.size(); ++i) {
      Bytes& damaged = files.contents(path) = whole;
      const size_t offset = i / 2;
      if (i % 2 == 0) damaged[offset] ^= std::byte{1} << offset % 8;
      if (i % 2 == 1) damaged.resize(offset);
      const std::vector<Damage> damage = must(store.verify()).damage;
      ASSERT_EQ(damage.size(), 1) << path << " " << i;
      EXPECT_EQ(damage[0].file, path);
      const bool needed = path == manifest_path(1) || offset < 40 + 24;
      EXPECT_EQ(damage[0].checkpoints, needed ? Ids{1} : Ids{});
      EXPECT_EQ(static_cast<bool>(fails_with(job.load(1), path)), needed);
    }
    files.contents(path) = whole;
  }
}

TEST_F(StoreTest, DamageListsEveryCheckpointThatSharesTheChunk) {
  commit_up_to(3);
  files.contents(pack_path(1))[0] ^= std::byte{1};
  files.contents(pack_path(2))[0] ^= std::byte{1};
  const std::vector<Damage> damage = must(store.verify()).damage;
  ASSERT_EQ(damage.size(), 2);
  EXPECT_EQ(damage[0].checkpoints, (Ids{1, 2, 3}));
  EXPECT_EQ(damage[1].checkpoints, Ids{2});
}

TEST_F(StoreTest, ACheckpointCollectedDuringVerifyIsNoDamage) {
  commit_up_to(3);
  bool collected = false;
  files.before = [&](std::string_view call) -> Status {
    if (call == "read_at" && !std::exchange(collected, true)) must(store.collect(1));
    return {};
  };
  const Verified verified = must(store.verify());
  EXPECT_EQ(verified.checkpoints, Ids{3});
  EXPECT_TRUE(verified.damage.empty());
}

TEST_F(StoreTest, ANewerFormatIsRefusedByNameAndNeverCollected) {
  commit_up_to(3);
  files.contents(manifest_path(2)) = seal(bytes_of("anything"), kStoreFormat + 1);
  EXPECT_TRUE(fails_with(store.read(2), "format " + std::to_string(kStoreFormat + 1)));
  EXPECT_EQ(must(store.collect(1)).checkpoints, Ids{1});
  EXPECT_EQ(job.cuts_of_packs(), (Ids{1, 2, 3}));
}

TEST_F(StoreTest, AManifestUnderAnotherNameIsRefused) {
  commit_up_to(2);
  files.contents(manifest_path(2)) = files.contents(manifest_path(1));
  EXPECT_TRUE(fails_with(store.read(2), "describes checkpoint 1"));
}

TEST_F(StoreTest, PublishRefusesAUsedIdAndMissingPacks) {
  commit_up_to(1);
  EXPECT_TRUE(fails_with(store.publish(job.base), "exists"));
  EXPECT_TRUE(fails_with(Job(files).save(1), "cannot create"));
  msg::Manifest manifest = must(job.save(3));
  manifest.checkpoint = 2;
  EXPECT_TRUE(fails_with(store.publish(manifest), "later checkpoint"));
  manifest.checkpoint = 3;
  must(files.remove(pack_path(3)));
  EXPECT_TRUE(fails_with(store.publish(manifest), pack_path(3)));
  EXPECT_EQ(must(store.list()), Ids{1});
}

TEST_F(StoreTest, CollectRemovesOldAndAbandonedPacksButRemembersTheirIds) {
  commit_up_to(4);
  must(job.save(5));
  EXPECT_TRUE(fails_with(store.collect(0), "keep at least one"));
  const Collected collected = must(store.collect(2));
  EXPECT_EQ(collected.checkpoints, (Ids{1, 2}));
  EXPECT_EQ(collected.packs, 4);
  EXPECT_EQ(job.cuts_of_packs(), (Ids{1, 3, 4}));
  files.lose_power(Names::kLost);
  EXPECT_EQ(must(store.highest_id()), 5);
  must(store.reserve(9));
  must(store.reserve(6));
  files.lose_power(Names::kLost);
  EXPECT_EQ(must(store.highest_id()), 9);
}

TEST_F(StoreTest, AnUnreadableManifestKeepsItsPacksAndItsPredecessor) {
  commit_up_to(3);
  const Bytes whole = std::exchange(files.contents(manifest_path(3)), {});
  EXPECT_EQ(must(store.collect(1)).checkpoints, Ids{1});
  files.contents(manifest_path(3)) = whole;
  must(job.load(2));
  must(job.load(3));
}

TEST_F(StoreTest, ACheckpointSetAsideLastsUntilNewerOnesReplaceIt) {
  commit_up_to(2);
  must(store.set_aside(2));
  files.lose_power(Names::kLost);
  must(store.collect(1));
  EXPECT_EQ(must(store.list()), Ids{1});
  const std::string manifest = manifest_path(2);
  must(files.rename(manifest.substr(0, manifest.rfind('.')) + ".aside", manifest));
  must(job.load(2));
  must(store.set_aside(2));
  must(job.commit(3));
  EXPECT_EQ(must(store.collect(1)).checkpoints, (Ids{1, 2}));
}

TEST_F(StoreTest, ACommitOpensEachPackOnceHoweverItsChunksAreInterleaved) {
  constexpr uint32_t kPacks = 100;
  msg::StoredFile file{.name = "state", .chunks = std::vector<msg::ChunkRef>(2 * kPacks)};
  for (uint32_t rank = 0; rank < kPacks; ++rank) {
    PackWriter packs(job.layout, 1, rank);
    for (const uint32_t place : {rank, kPacks + rank}) {
      const Bytes bytes = random_bytes(place, 8);
      file.chunks[place] = must(packs.add(hash_chunk(bytes), bytes));
    }
    must(packs.finish());
  }
  uint32_t opened = 0;
  files.before = [&](std::string_view call) {
    opened += call == "open";
    return Status();
  };
  must(store.publish({.checkpoint = 1, .ranks = {{.files = {file}}}}));
  EXPECT_EQ(opened, kPacks);
}

TEST(Hash, DependsOnLengthAndOnTheOrderOfLeaves) {
  EXPECT_FALSE(hash_chunk(Bytes(10)) == hash_chunk(Bytes(11)));
  Bytes bytes = random_bytes(1, 2 * kLeafBytes);
  const msg::ChunkHash before = hash_chunk(bytes);
  std::rotate(bytes.begin(), bytes.begin() + kLeafBytes, bytes.end());
  EXPECT_FALSE(hash_chunk(bytes) == before);
}

}  // namespace
}  // namespace reprise
