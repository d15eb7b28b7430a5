#include "interceptor/mpi/errors.h"

#include "common/base/log.h"
#include "interceptor/mpi/communicator.h"
#include "interceptor/mpi/exchange.h"

namespace reprise::interceptor {
namespace {

// They are small, and kept for good, which spares counting who refers to each.
using OwnHandlers = Handles<MPI_Errhandler, MPI_Comm_errhandler_function*, MPI_ERR_ARG>;

MPI_Errhandler fatal_handler() {
  return REPRISE_PREDEFINED(MPI_Errhandler, ompi_mpi_errors_are_fatal);
}

void check_handler(MPI_Errhandler handler) {
  require(handler == fatal_handler() ||
              handler == REPRISE_PREDEFINED(MPI_Errhandler, ompi_mpi_errors_return) ||
              OwnHandlers::find(handler),
          MPI_ERR_ARG);
}

}  // namespace

void give_text(std::string_view text, char* out, size_t capacity, int* length) {
  require(out != nullptr, MPI_ERR_ARG);
  const size_t size = text.copy(out, capacity - 1);
  out[size] = '\0';
  give(length, static_cast<int>(size));
}

int handle_mpi_error(const char* function, MPI_Comm comm, int code) {
  const MpiPhase phase = mpi_phase();
  if (phase != MpiPhase::kRunning) {
    say("{} was called {}, which MPI does not allow", function,
        phase == MpiPhase::kNotStarted ? "before MPI_Init" : "after MPI_Finalize");
    abort_job(1);
  }
  if (find_communicator(comm) == nullptr) comm = world_handle();
  if (MPI_Errhandler handler = communicator(comm).error_handler; handler != fatal_handler()) {
    int told = code;
    if (const auto own = OwnHandlers::find(handler)) (*own)(&comm, &told, function, nullptr);
    return code;
  }
  say("rank {}: an error occurred in {}: {}", world().rank, function, mpi_error_text(code));
  // Open MPI exits with the code. One that would read as success must not.
  abort_job(code % 256 != 0 ? code : 1);
}

extern "C" {

int MPI_Comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* handler) {
  return guarded(__func__, nullptr, [&] {
    require(function != nullptr, MPI_ERR_ARG);
    give(handler, OwnHandlers::add(function));
  });
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  return guarded(__func__, comm, [&] {
    check_handler(handler);
    communicator(comm).error_handler = handler;
  });
}

int MPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* handler) {
  return guarded(__func__, comm, [&] { give(handler, communicator(comm).error_handler); });
}

int MPI_Comm_call_errhandler(MPI_Comm comm, int code) {
  handle_mpi_error(__func__, comm, code);
  return MPI_SUCCESS;
}

int MPI_Errhandler_free(MPI_Errhandler* handler) {
  return guarded(__func__, nullptr, [&] {
    check_handler(given(handler));
    *handler = REPRISE_PREDEFINED(MPI_Errhandler, ompi_mpi_errhandler_null);
  });
}

}  // extern "C"
}  // namespace reprise::interceptor
