// The routes by which libraries find the driver without linking to it, all led to our wrappers:
// cuGetProcAddress here, and dlsym in lookup.cc.
#pragma once

#include <cuda.h>

#include "common/base/function_ref.h"

namespace reprise::interceptor::hooks {

// The real function behind api::entry_points()[index], or null if the library lacks it.
[[nodiscard]] void* real_function(size_t index);

// Replaces what the driver `found` by our wrapper. `find_as_of` asks it again for another version.
[[nodiscard]] void* wrap(const char* name, int version, cuuint64_t flags, void* found,
                         FunctionRef<void*(int)> find_as_of);

inline CUresult lookup(auto real, const char* name, void** found, int version, cuuint64_t flags,
                       auto... status) {
  const CUresult result = real(name, found, version, flags, status...);
  if (result != CUDA_SUCCESS || *found == nullptr) return result;
  *found = wrap(name, version, flags, *found, [&](int other_version) {
    void* other = nullptr;
    real(name, &other, other_version, flags, decltype(status){}...);
    return other;
  });
  return result;
}

}  // namespace reprise::interceptor::hooks
