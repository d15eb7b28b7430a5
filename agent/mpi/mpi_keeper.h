// The agent as an MPI rank: it makes the application's MPI calls, which arrive in a mailbox.
//
// Between hold() and release(), everything of MPI that must roll back with the application is in
// what drain() returns. The application may die at any moment without harm to the MPI job.
// All MPI calls are made on a thread of the keeper's own; the methods are for one other thread.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/base/result.h"
#include "common/base/types.h"
#include "common/protocol/job.h"

namespace reprise {

class MpiKeeper {
 public:
  // Initialises MPI, so once in a process.
  static Result<std::unique_ptr<MpiKeeper>> start();
  MpiKeeper(const MpiKeeper&) = delete;
  MpiKeeper& operator=(const MpiKeeper&) = delete;
  // Without finish(), leaves MPI unfinalised: the launcher then ends the other ranks.
  ~MpiKeeper();

  [[nodiscard]] uint32_t rank() const;
  [[nodiscard]] uint32_t ranks() const;
  // For all ranks, at the start: gives each the text of rank 0, or of `speaker`.
  Result<std::string> first_ranks(std::string text, uint32_t speaker = 0);
  // Likewise: the lowest rank that says true, or ranks() if none does.
  Result<uint32_t> first_that(bool says);
  // For the interceptor to map. The same for the keeper's life.
  [[nodiscard]] int mailbox_fd() const;

  // Until release(), a point-to-point call that has to wait is retracted: the interceptor drops its
  // pass and asks again under a new one. Collectives are finished, and the agent sends nothing of
  // its own accord. reset() releases too.
  void hold();
  void release();

  // The point-to-point messages sent to each world rank in this epoch, once the rank is quiet.
  [[nodiscard]] std::vector<msg::MessageCount> sent();

  // Receives until `messages` have arrived in this epoch, and returns the state to store: those
  // that the application has not yet taken, and the receives that it has posted.
  Result<Bytes> drain(uint64_t messages, Deadline deadline);

  // Ends the epoch; for all ranks, after their applications are dead. Nothing of it is delivered
  // afterwards. After a failure the MPI job is of no further use.
  Status reset(Deadline deadline);

  // Takes up what drain() returned, or the beginning if `state` is empty. For after start() or
  // reset(), before the application runs. Does not wait for other ranks.
  Status restore(ByteView state, Deadline deadline);

  // Whether a call of the application's waits for another rank to do its part.
  [[nodiscard]] bool has_waiting_call() const;
  // Whether the application has called MPI_Init and not MPI_Finalize.
  [[nodiscard]] bool unfinished() const;

  // Finalises MPI; for all ranks, after their applications are dead. Gives up after a minute.
  void finish();

 private:
  class Worker;
  explicit MpiKeeper(std::shared_ptr<Worker> worker);

  std::shared_ptr<Worker> worker_;
};

}  // namespace reprise
