// Hands calls to the agent, each under a pass, and brings their results back. No pass is held
// between two of these functions, so a snapshot may come there.
#pragma once

#include <string>

#include "interceptor/mpi/buffer.h"
#include "interceptor/mpi/communicator.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {

// For a call that is not collective. Asks again for as long as the agent retracts it. The answer's
// data goes to the start of `out`.
mpi::Answer ask_agent(const mpi::Call& call, ByteView data = {}, std::span<std::byte> out = {});

struct Collective {
  mpi::Operation operation;
  MpiBuffer send;
  MpiBuffer receive;
  int root = 0;
  uint32_t reduction = 0;
  bool read_only = false;  // `receive` is only an input on this rank, and may not be writable.
};

// Counts the call and carries it through. Throws MpiError if MPI rejects it.
void run_collective(Communicator& communicator, const Collective& collective);

// MPI's own words. Empty for a code that it does not know.
[[nodiscard]] std::string mpi_error_text(int code);

}  // namespace reprise::interceptor
