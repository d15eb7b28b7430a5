// Hands calls to the agent, each under a pass, and brings their results back. No pass is held
// between two of these functions, so a snapshot may come there.
#pragma once

#include <string>

#include "interceptor/mpi/communicator.h"
#include "interceptor/mpi/reduction.h"
#include "interceptor/pass.h"

namespace reprise::interceptor {

// For a call that is not collective. Asks again for as long as the agent retracts it.
mpi::Answer ask_agent(const mpi::Call& call, ByteView data = {});
// The same. As much of the answer's data as fits goes to the block that `target` gives for it.
mpi::Answer ask_agent(const mpi::Call& call, ByteView data,
                      FunctionRef<Block(const mpi::Answer&)> target);
[[nodiscard]] std::string ask_for_text(const mpi::Call& call);
// For kCombine. Throws MpiError if MPI rejects it.
void combine_in_agent(const mpi::Call& call, ByteView in, std::span<std::byte> in_out);

struct Collective {
  mpi::Operation operation;
  MpiBuffer send;
  MpiBuffer receive;
  int root = 0;
  std::optional<Reduction> reduction;
  bool read_only = false;  // `receive` is only an input on this rank, and may not be writable.
};

// Counts the call and carries it through. Throws MpiError if MPI rejects it.
void run_collective(MpiCommunicator& communicator, const Collective& collective);

// MPI's own words. Empty for a code that it does not know.
[[nodiscard]] std::string mpi_error_text(int code);

}  // namespace reprise::interceptor
