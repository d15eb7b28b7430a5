// Damages manifests and packs and seals them again, so that the damage reaches their readers.
#include <random>

#include "checkpoint/store/envelope.h"
#include "tests/store/stored_job.h"

namespace reprise {
namespace {

class Fuzz : public StoreTest {
 protected:
  void damage(Bytes& bytes) {
    for (uint64_t times = 1 + random_() % 4; times > 0 && !bytes.empty(); --times) {
      const size_t at = random_() % bytes.size();
      switch (random_() % 8) {
        case 0:
          bytes.resize(at / 8 * 8);
          break;
        case 1:
          std::fill_n(&bytes[at], std::min<size_t>(4, bytes.size() - at), std::byte{0xff});
          break;
        default:
          bytes[at] ^= std::byte{1} << random_() % 8;
      }
    }
  }
  Bytes resealed(ByteView sealed) {
    const ByteView message = must(unseal(sealed)).message;
    Bytes bytes(message.begin(), message.end());
    damage(bytes);
    return seal(bytes);
  }

  std::mt19937_64 random_{1};
};

TEST_F(Fuzz, WhatIsReadIsRightOrRefused) {
  const Bytes sparse(64 * kKiB);
  PackWriter packs(job.layout, 1, 0);
  msg::StoredFile file{.name = "state"};
  for (const Bytes& bytes : {sparse, random_bytes(1, 100)})
    file.chunks.push_back(must(packs.add(hash_chunk(bytes), bytes)));
  must(packs.finish());
  must(store.publish({.checkpoint = 1, .ranks = {{.files = {file}}}}));
  const Bytes manifest = files.contents(manifest_path(1));
  const Bytes pack = files.contents(pack_path(1));
  const size_t data_bytes = file.chunks.back().offset + 100;

  int read = 0;
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    files.contents(manifest_path(1)) = round % 3 == 0 ? resealed(manifest) : manifest;
    Bytes& damaged = files.contents(pack_path(1)) = pack;
    if (round % 3 == 1) damage(damaged);
    if (round % 3 == 2) {
      const Bytes index = resealed(ByteView(pack).first(pack.size() - 8).subspan(data_bytes));
      const uint64_t index_bytes = index.size();
      damaged.resize(data_bytes + index_bytes + 8);
      std::ranges::copy(index, &damaged[data_bytes]);
      std::memcpy(&damaged[data_bytes + index_bytes], &index_bytes, 8);
    }
    const bool intact = must(store.verify()).damage.empty();
    const Result<msg::Manifest> found = store.read(1);
    if (!found || found->ranks.empty()) continue;
    PackReader reader(job.layout);
    for (const msg::ChunkRef& chunk : chunks_of(found->ranks[0])) {
      const Result<ByteView> bytes = reader.read(chunk);
      ++(bytes ? read : refused);
      ASSERT_TRUE(bytes ? hash_chunk(*bytes) == chunk.hash : !intact) << "round " << round;
    }
  }
  EXPECT_GT(std::min(read, refused), 5000);
}

}  // namespace
}  // namespace reprise
