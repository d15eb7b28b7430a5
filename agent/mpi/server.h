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
  [[nodiscard]] bool has_waiting_call() const { return has_waiting_call_; }
  [[nodiscard]] bool unfinished() const { return unfinished_; }
  [[nodiscard]] std::vector<uint64_t> sent() { return messages_.post().sent(); }

 private:
  // A slot of the mailbox, and the call that waits in it.
  struct Caller {
    SlotServer slot;
    std::optional<Request> request;
  };

  // Says whether the caller has made a request or been answered.
  bool attend(Caller& caller);
  std::optional<Reply> attempt(Caller& caller);
  std::optional<Reply> finish_collective(Caller& caller);
  // Has the application combine two operands with its own function.
  bool apply(SlotServer& slot, ByteView in, std::span<std::byte> in_out);
  void meet_new_callers();
  [[nodiscard]] bool answering() const;
  // Matches posted receives, whatever the application is doing: a sender may be waiting for that.
  void match_posted();
  void progress();
  // Carries the collectives through whose barriers complete, and drops the results.
  void finish_orphans();
  Status empty_posts(Deadline deadline);
  template <typename Condition>
  Status poll_until(Deadline deadline, const char* what, Condition condition);

  Mailbox& mailbox_;
  std::vector<Caller> callers_;
  MPI_Comm agents_;
  Messages messages_;
  Collectives collectives_;
  Clock::time_point last_active_;
  // Members, because MPI still uses them after a reset has run out of time.
  std::vector<uint64_t> counts_out_;
  std::vector<uint64_t> counts_in_;
  std::mutex hold_mutex_;  // Keeps acknowledgements from slipping out as the hold begins.
  std::atomic<bool> held_ = false;
  std::atomic<bool> orphaned_ = false;
  std::atomic<bool> unfinished_ = false;
  std::atomic<bool> has_waiting_call_ = false;
};

}  // namespace reprise::mpi
