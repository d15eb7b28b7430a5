// What the interceptor holds of its agent. All of it is dropped for a snapshot and given anew
// afterwards, so it may be used only under a Pass or on the service thread.
#pragma once

#include <optional>

#include "common/base/fd.h"
#include "common/base/mapping.h"
#include "common/protocol/rank.h"
#include "common/protocol/rank_block.h"
#include "common/protocol/save_board.h"
#include "common/protocol/span_ring.h"

namespace reprise::interceptor {

struct Attachment {
  msg::Welcome welcome;
  Mapping block_memory;
  Mapping mailbox;
  Mapping ring_memory;
  Fd verdicts;
  std::optional<SaveBoard> board;

  [[nodiscard]] RankBlock& block() const { return block_memory.as<RankBlock>(); }
  [[nodiscard]] SpanRing& ring() const { return ring_memory.as<SpanRing>(); }
  [[nodiscard]] const msg::RankSettings& settings() const { return welcome.settings; }
};

}  // namespace reprise::interceptor
