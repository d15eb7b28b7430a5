// Erroneous MPI calls. A check throws to the hook's own guard, which does what the communicator's
// error handler asks; nothing is thrown past a hook.
#pragma once

#include <mpi.h>

#include <new>

namespace reprise::interceptor {

struct MpiError {
  int code;
};

inline void require(bool condition, int code) {
  if (!condition) throw MpiError{code};
}

// Returns `code` if `comm` has MPI_ERRORS_RETURN, and otherwise ends the job with it.
int handle_mpi_error(const char* function, MPI_Comm comm, int code);

// Runs the body of the hook `function`. `comm` is null for a call that has no communicator.
template <typename Body>
int guarded(const char* function, MPI_Comm comm, Body body) {
  try {
    body();
    return MPI_SUCCESS;
  } catch (const MpiError& error) {
    return handle_mpi_error(function, comm, error.code);
  } catch (const std::bad_alloc&) {
    return handle_mpi_error(function, comm, MPI_ERR_NO_MEM);
  }
}

// Stores a result through a pointer argument.
template <typename T>
void give(T* out, T value) {
  require(out != nullptr, MPI_ERR_ARG);
  *out = value;
}

}  // namespace reprise::interceptor
