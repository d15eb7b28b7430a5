// Serves the mailbox, and ends and begins epochs. For the thread that initialised MPI, except
// where it says otherwise.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "agent/mpi/collectives.h"
#include "agent/mpi/messages.h"
#include "common/protocol/mpi_mailbox.h"

namespace reprise::mpi {

class Server {
 public:
  // Collective over all agents.
  explicit Server(Mailbox& mailbox);

  // Does what can be done now, and then sleeps for a while unless the doorbell has moved on from
  // `doorbell`.
  void serve(uint32_t doorbell);

  // These are MpiKeeper's.
  Status drain(uint64_t messages, Deadline deadline, Bytes& state);
  Status reset(Deadline deadline);
  Status restore(ByteView state);

  // For any thread.
  // Once it is held, the server sends only what the application asks it to.
  void set_held(bool held);
  // Says that the application is dead, to a reduction that waits for it. reset() takes that back.
  void orphan() { orphaned_ = true; }
  [[nodiscard]] bool unfinished() const { return unfinished_; }
  [[nodiscard]] std::vector<uint64_t> sent() { return messages_.post().sent(); }

 private:
  std::optional<Reply> attempt(Request& request);
  void reply(Reply reply);
  // Has the application combine two operands with its own function.
  bool apply(ByteView in, std::span<std::byte> in_out);
  // Matches posted receives, whatever the application is doing: a sender may be waiting for that.
  void match_posted();
  void progress();
  // Carries a collective through if its barrier completes, and drops the result.
  void finish_orphan();
  template <typename Condition>
  Status poll_until(Deadline deadline, const char* what, Condition condition);

  MailboxServer mailbox_;
  MPI_Comm agents_;
  Messages messages_;
  Collectives collectives_;
  std::optional<Request> request_;
  Clock::time_point last_active_;
  // Members, because MPI still uses them after a reset has run out of time.
  std::vector<uint64_t> counts_out_;
  std::vector<uint64_t> counts_in_;
  std::mutex hold_mutex_;  // Keeps acknowledgements from slipping out as the hold begins.
  std::atomic<bool> held_ = false;
  std::atomic<bool> orphaned_ = false;
  std::atomic<bool> unfinished_ = false;
};

}  // namespace reprise::mpi
