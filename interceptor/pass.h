// What every hook needs: a pass through the gate that a cut closes, and a way to stop the job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "common/base/result.h"
#include "common/protocol/counted_call.h"

namespace reprise::interceptor {

// Held for the length of an intercepted call. Taking one connects to the agent if this is the
// process's first call, and waits while the rank is parked; no snapshot is taken while one is held.
// So a snapshot, and a restore under another agent, can come between any two passes. Passes nest,
// and errno is as it was when the outermost ends.
class Pass {
 public:
  Pass();
  // For a call that other ranks must enter too. It is counted, and may first wait for a cut. The
  // thread must hold no other pass. Once this returns, the call has to be carried through.
  explicit Pass(std::span<const CountedCall> calls);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass();

  // Whether this thread holds one: its call then comes from a library that we called.
  [[nodiscard]] static bool held();
  // Makes the service thread's calls, and those of the libraries under it, count as nested.
  static void hold_for_ever();

  [[nodiscard]] uint32_t rank() const;
  [[nodiscard]] uint32_t ranks() const;
  // The mailbox that the agent's MpiKeeper made. It moves between passes.
  [[nodiscard]] std::span<std::byte> mpi_mailbox() const;

 private:
  int saved_errno_;
};

// Set while we call a function of the application's under a pass. Its CUDA calls would go unseen.
inline thread_local bool in_reduction_function = false;

// Ends the job with status 125 and "`what` is not supported; `remedy`". An error code would not do:
// many programs ignore them, and would go on to a wrong result.
[[noreturn]] void refuse(std::string_view what, std::string_view remedy);

// Ends the job with status 125, for a failure of ours.
[[noreturn]] void stop_job(const Error& error);

// Ends the job with the application's own status, as MPI_Abort does.
[[noreturn]] void abort_job(int status);

}  // namespace reprise::interceptor
