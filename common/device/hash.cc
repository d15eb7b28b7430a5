#include "common/device/hash.h"

#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>  // Makes XXH3_128bits choose its vector instructions at run time.
#endif

#include <algorithm>
#include <array>
#include <bit>

namespace reprise {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(msg::ChunkHash) == 16,
              "digests are hashed as they lie in memory");

size_t leaves_in(uint64_t size_bytes) {
  REPRISE_CHECK(size_bytes <= kChunkBytes);
  return round_up(size_bytes, kLeafBytes) / kLeafBytes;
}

msg::ChunkHash digest_of_leaf(ByteView rest) {
  if (rest.size() >= kLeafBytes) return digest_of(rest.first(kLeafBytes));
  std::array<std::byte, kLeafBytes> padded{};
  std::copy(rest.begin(), rest.end(), padded.begin());
  return digest_of(padded);
}

}  // namespace

msg::ChunkHash digest_of(ByteView bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return {.low = digest.low64, .high = digest.high64};
}

msg::ChunkHash hash_of_leaves(const msg::ChunkHash* digests, uint64_t size_bytes) {
  const size_t leaves = leaves_in(size_bytes);
  std::array<msg::ChunkHash, kLeavesPerChunk + 1> root;
  std::copy_n(digests, leaves, root.begin());
  root[leaves] = {.low = size_bytes, .high = 0};
  return digest_of(std::as_bytes(std::span(root).first(leaves + 1)));
}

msg::ChunkHash hash_chunk(ByteView chunk) {
  const size_t leaves = leaves_in(chunk.size());
  std::array<msg::ChunkHash, kLeavesPerChunk> digests;
  for (size_t i = 0; i < leaves; ++i) digests[i] = digest_of_leaf(chunk.subspan(i * kLeafBytes));
  return hash_of_leaves(digests.data(), chunk.size());
}

}  // namespace reprise
