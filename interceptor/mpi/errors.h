// Erroneous MPI calls. A check throws to the hook's own guard, which does what the communicator's
// error handler asks; nothing is thrown past a hook.
#pragma once

#include <mpi.h>

#include <new>
#include <string_view>

#include "interceptor/profile/call_span.h"

namespace reprise::interceptor {

struct MpiError {
  int code;
};

inline void require(bool condition, int code) {
  if (!condition) throw MpiError{code};
}

// Ends the job with `code` if `comm` has MPI_ERRORS_ARE_FATAL, and otherwise returns it.
int handle_mpi_error(const char* function, MPI_Comm comm, int code);

// Runs the body of the hook `function`. `comm` is null for a call that has no communicator. The
// body may still set it.
template <typename Body>
int guarded(const char* function, const MPI_Comm& comm, Body body) {
  const CallSpan span(msg::SpanKind::kMessage, function);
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

// Stores as much of `text` as fits, with a terminator.
void give_text(std::string_view text, char* out, size_t capacity, int* length);

// What a pointer argument points to.
template <typename T>
T& given(T* argument) {
  require(argument != nullptr, MPI_ERR_ARG);
  return *argument;
}

}  // namespace reprise::interceptor
