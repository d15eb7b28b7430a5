// Device memory as the buffer of an MPI call. It is staged through the host by the copies that the
// application itself would make, so regions and saves see them. None of this may run under a Pass.
#pragma once

#include "common/base/types.h"

namespace reprise::interceptor {

// Whether MPI is running in this process.
[[nodiscard]] bool may_stage_buffers();
// False, and free, in a process that has not used CUDA.
[[nodiscard]] bool is_on_device(const void* address);
// Returns when the bytes have arrived. Throws MpiError if they cannot.
void copy_with_device(void* to, const void* from, size_t size_bytes);

}  // namespace reprise::interceptor
