// Kernel times from CUPTI, which hands them to the recorder from a thread of its own.
//
// CUPTI does not survive a snapshot, so only runs that take none may start it.
#pragma once

#include <cstdint>

namespace reprise::interceptor::cupti {

// False if there is no CUPTI, or it refuses, as beside another profiler.
[[nodiscard]] bool start();
// What this thread launches between these two is recorded under that correlation and track.
void push(uint64_t correlation, uint16_t track);
void pop();
// Has it hand over the kernels that have ended.
void flush();

}  // namespace reprise::interceptor::cupti
