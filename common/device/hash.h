// The 128-bit tree hash that names a chunk. It is part of the stored format.
//
// A chunk is cut into leaves of kLeafBytes, the last padded with zeros. The hash is XXH3-128 of the
// leaves' XXH3-128 digests followed by the chunk's length. It detects accidents, not forgery.
#pragma once

#include "common/base/types.h"
#include "common/device/kernels.h"
#include "common/protocol/image.h"

namespace reprise {

// `chunk` holds at most kChunkBytes.
[[nodiscard]] msg::ChunkHash hash_chunk(ByteView chunk);

// The hash of a chunk of `size_bytes`, from the digests of its leaves.
[[nodiscard]] msg::ChunkHash hash_of_leaves(const msg::ChunkHash* digests, uint64_t size_bytes);

// Plain XXH3-128, of any length.
[[nodiscard]] msg::ChunkHash digest_of(ByteView bytes);

struct ChunkHashHasher {
  size_t operator()(const msg::ChunkHash& hash) const { return hash.low; }
};

}  // namespace reprise
