// The values that an application caches on its communicators. These run its callbacks, and throw
// MpiError with the code of one that fails.
#pragma once

#include <mpi.h>

namespace reprise::interceptor {

void copy_attributes(MPI_Comm from, MPI_Comm to);
// The newest first.
void delete_attributes(MPI_Comm handle);

}  // namespace reprise::interceptor
