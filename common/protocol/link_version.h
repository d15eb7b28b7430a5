// What an agent and an interceptor must have in common. A checkpoint holds the interceptor that
// started the job, and the agent that restores it may be of any later build.
//
// So this link is frozen, and only added to, by the rules in docs/upgrades.md. It is rank.capnp,
// the MPI mailbox and its calls, the rank block, the save board, the span ring, kernel summaries,
// the file journal and the shelf. A change that an older interceptor could misread takes a new
// version, and agents must then go on speaking this one too.
#pragma once

#include <cstdint>

#include "common/protocol/rank.h"

namespace reprise {

// Of what passes between them outside the schema.
constexpr uint32_t kLayoutVersion = 5;

constexpr uint32_t kLinkVersion = kLayoutVersion << 16 | msg::kProtocolVersion;

}  // namespace reprise
