#include "interceptor/mpi/errors.h"

#include "common/base/log.h"
#include "interceptor/mpi/communicator.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {

int handle_mpi_error(const char* function, MPI_Comm comm, int code) {
  const MpiPhase phase = mpi_phase();
  if (phase != MpiPhase::kRunning) {
    say("{} was called {}, which MPI does not allow", function,
        phase == MpiPhase::kNotStarted ? "before MPI_Init" : "after MPI_Finalize");
    abort_job(1);
  }
  const Communicator* known = find_communicator(comm);
  if ((known != nullptr ? *known : world()).errors_return) return code;
  say("rank {}: an error occurred in {}: {}", world().rank, function, mpi_error_text(code));
  // Open MPI exits with the code. One that would read as success must not.
  abort_job(code % 256 != 0 ? code : 1);
}

}  // namespace reprise::interceptor
