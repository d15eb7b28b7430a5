// Operations that the application completes later. A send is copied out at once. A receive is
// posted with the agent, which matches it and keeps the message, across checkpoints too, until a
// wait or a test fetches it.
#pragma once

#include <functional>

#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {

// Where a message goes, or where one is expected from.
struct Route {
  uint64_t communicator;
  int peer;  // A world rank, or mpi::kAny.
  int tag;
};

// Hands the packed data of `block` to the agent. With a `request`, it does not wait.
mpi::Answer send_block(const Route& route, const Block& block, mpi::SendMode mode,
                       uint64_t request = 0);
// Of the message that `answer` describes, taken into `capacity_bytes`.
[[nodiscard]] MPI_Status status_of(const MpiCommunicator& comm, const mpi::Answer& answer,
                                   uint64_t capacity_bytes);
[[nodiscard]] MPI_Status empty_status(int source = MPI_ANY_SOURCE);
// Leaves MPI_ERROR alone, as the calls that give one status do.
void give_status(MPI_Status* out, const MPI_Status& status);

class Request {
 public:
  // Active, with nothing left to do until messages are added.
  explicit Request(MPI_Comm comm);

  void send(const Route& route, const Block& block, mpi::SendMode mode);
  void receive(const Route& route, const Block& block);
  // Looks for a message and, if `call` finds one, becomes its receive, with no buffer yet.
  mpi::Answer claim(mpi::Call call);
  // Gives the one receive another buffer.
  void redirect(const Block& block) { *awaited_.begin()->second = block; }

  // Fetches one message for any of `requests`. False if none has come and it may not `wait`.
  static bool advance(std::span<Request* const> requests, bool wait);
  // Fetches what it needs, and says whether it is done.
  bool progress(bool wait);
  [[nodiscard]] bool done() const { return awaited_.empty(); }
  // Has an effect only on a receive that is not yet matched. Another thread may be waiting for it.
  void cancel() const;
  // For a request that nobody will complete.
  void abandon();

  MPI_Comm handle;
  MPI_Status status = empty_status();
  bool active = true;
  bool collective = false;
  std::function<void(Request&)> start;  // Of a persistent request.
  std::function<void()> finish;         // Runs when the last message is in.

 private:
  class Fetching;

  void take(const mpi::Answer& answer);

  std::shared_ptr<const MpiCommunicator> comm_;
  // By the agent's number. One without a block is the acknowledgement of a send.
  std::map<uint64_t, std::optional<Block>> awaited_;
  uint64_t last_receive_ = 0;
  bool fetching_ = false;  // Changed atomically.
};

using Requests = Handles<MPI_Request, Request, MPI_ERR_REQUEST>;

// Starts the non-blocking form of `collective`.
[[nodiscard]] Request start_collective(MPI_Comm handle, const Collective& collective);

}  // namespace reprise::interceptor
