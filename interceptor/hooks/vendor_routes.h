// Finds the real functions of cuBLAS, cuBLASLt and cuDNN, which Reprise never loads itself.
//
// A process may hold several versions of a library, each loaded for one module alone. From any
// thread; errno and dlerror are left alone, unless a search fails.
#pragma once

#include <optional>

namespace reprise::interceptor::hooks {

// Whether the code is in one of those libraries.
[[nodiscard]] bool is_vendor_code(const void* code);

// What the code at `from` would reach by that name if we did not export it, or null.
[[nodiscard]] void* find_behind_us(const char* symbol, const void* from);

struct VendorRoute {
  void* function = nullptr;
  bool is_from_vendor = false;
};

// The same, or else the function in any such library that is loaded, since a tail call hides its
// maker. The answer is remembered, so `symbol` must live as long as the process.
[[nodiscard]] VendorRoute route_from(const void* from, const char* symbol);

// Our answer to dlsym, if it is for a function that we wrap. Defined beside the wrappers.
[[nodiscard]] std::optional<void*> look_up_vendor(void* handle, const char* name,
                                                  const void* caller);

}  // namespace reprise::interceptor::hooks
