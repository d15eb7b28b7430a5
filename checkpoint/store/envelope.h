// The frame around each stored message: "REPRISE\n", a 64-bit format version, the message, and an
// XXH3-128 of all those. Every version keeps this frame, so damage is never taken for a new format.
#pragma once

#include "common/base/result.h"
#include "common/base/types.h"
#include "common/protocol/message.h"

namespace reprise {

// Format 2 added compressed and regenerable chunks, compacted packs and tiers. It includes
// format 1.
inline constexpr uint64_t kStoreFormat = 2;

struct Unsealed {
  uint64_t format = 0;
  ByteView message;

  // The message, unless its format is newer than ours.
  [[nodiscard]] Result<ByteView> readable() const;
};

[[nodiscard]] Bytes seal(ByteView message, uint64_t format = kStoreFormat);
// Refuses damage. The result points into `sealed`.
Result<Unsealed> unseal(ByteView sealed);

template <typename Message>
Result<Message> decode_sealed(ByteView sealed) {
  const Unsealed unsealed = REPRISE_TRY(unseal(sealed));
  return msg::decode<Message>(REPRISE_TRY(unsealed.readable()));
}

}  // namespace reprise
