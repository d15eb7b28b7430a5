// What an agent and an interceptor must have in common. A checkpoint holds the interceptor that
// started the job, and the agent that restores it may be of another build.
#pragma once

#include <cstdint>

#include "common/protocol/rank.h"

namespace reprise {

// Of what passes between them outside the schema: the MPI mailbox and its calls, the rank block,
// the save board, the span ring and kernel summaries. Raise it when the layout or meaning of any of
// them changes.
constexpr uint32_t kLayoutVersion = 5;

constexpr uint32_t kLinkVersion = kLayoutVersion << 16 | msg::kProtocolVersion;

}  // namespace reprise
